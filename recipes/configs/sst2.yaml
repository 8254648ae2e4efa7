# python recipes/text_classifier.py data=data/SST-2
data: null
generated: {_target_: torch_minddata.cli.corpora.write_sst2, rows: 2000}
seed: 0
epochs: 3
checkpoint_every: 500
batch_size: 64 # on each rank
width: 64

optimizer: {_target_: torch.optim.Adam, lr: 0.005}
tokenize:
  - {_target_: text.BasicTokenizer, lower_case: true}
  - {_target_: text.Ngram, n: [1, 2]}
vocab:
  _target_: text.Vocab.from_dataset
  dataset:
    source: ${splits.train.source}
    operations: [{_target_: map, operations: "${tokenize}"}]
  freq_range: [2, null]
  special_tokens: [<pad>, <unk>]

splits:
  train:
    source: {_target_: SST2Dataset, dataset_dir: "${data}", usage: train}
    operations:
      - {_target_: map, operations: "${tokenize}", input_columns: sentence, output_columns: ids}
      - {_target_: map, operations: {_target_: text.Lookup, vocab: "${vocab}", unknown_token: <unk>}, input_columns: ids}
      - {_target_: pad, column: ids}
    sampler: {seed: "${seed}"}
    loader: {batch_size: "${batch_size}"}
  dev:
    source: {_target_: SST2Dataset, dataset_dir: "${data}", usage: dev}
    operations: ${splits.train.operations}
    loader: ${splits.train.loader}
