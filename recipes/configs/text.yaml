# python recipes/language_model.py 'data=data/*.txt'
data: null
generated: {_target_: torch_minddata.cli.corpora.write_text, rows: 5000}
seed: 0
epochs: 2
checkpoint_every: 500
batch_size: 64 # lines, on each rank
held_out: 500 # the first lines
window: 3
width: 64

optimizer: {_target_: torch.optim.Adam, lr: 0.003}
tokenizer: {_target_: text.BasicTokenizer, lower_case: true}
vocab:
  _target_: text.Vocab.from_dataset
  dataset:
    source: {_target_: TextFileDataset, dataset_files: "${data}"}
    operations: [{_target_: skip, n: "${held_out}"}, {_target_: map, operations: "${tokenizer}"}]
  top_k: 10000
  special_tokens: [<pad>, <unk>, <s>, </s>]
to_windows:
  - ${tokenizer}
  - {_target_: text.AddToken, token: <s>}
  - {_target_: text.AddToken, token: </s>, begin: false}
  - {_target_: text.Truncate, max_seq_len: 256}
  - {_target_: text.Lookup, vocab: "${vocab}", unknown_token: <unk>, data_type: {_target_: torch.int64}}
  - {_target_: text.SlidingWindow, width: "${window}"}

splits:
  train:
    source: {_target_: TextFileDataset, dataset_files: "${data}", seed: "${seed}"}
    operations:
      - {_target_: skip, n: "${held_out}"}
      - {_target_: map, operations: "${to_windows}"}
      - {_target_: batch, size: "${batch_size}"}
      - {_target_: pad, column: text}
  valid:
    source: {_target_: TextFileDataset, dataset_files: "${data}"}
    operations:
      - {_target_: take, n: "${held_out}"}
      - {_target_: map, operations: "${to_windows}"}
      - {_target_: batch, size: "${batch_size}"}
      - {_target_: pad, column: text}
