# torchrun --nproc-per-node 2 recipes/speech_ctc.py data=data/TEDLIUM_release-3 frames_a_batch=3200000 width=512
data: null
generated: {_target_: torch_minddata.cli.corpora.write_tedlium, rows: 256}
release: release3
seed: 0
epochs: 20
checkpoint_every: 500
frames_a_batch: 640000 # of padded audio, on each rank
mels: 80
width: 96

optimizer: {_target_: torch.optim.AdamW, lr: 0.003}
letters:
  _target_: text.Vocab.from_list
  word_list: {_target_: builtins.list, _args_: ["abcdefghijklmnopqrstuvwxyz' "]}
  special_tokens: [<blank>, <unk>]

splits:
  train:
    source: {_target_: TedliumDataset, dataset_dir: "${data}", release: "${release}", usage: train}
    operations:
      - _target_: map
        input_columns: waveform
        output_columns: mel
        operations: {_target_: torchaudio.transforms.MelSpectrogram, n_fft: 512, hop_length: 160, n_mels: "${mels}"}
      - _target_: map
        input_columns: transcript
        output_columns: letters
        operations:
          - {_target_: text.RegexReplace, pattern: '(<\w+>|\{\w+\}|\(\S+\)) ?', replace: ""} # annotation tags
          - {_target_: text.CaseFold}
          - {_target_: text.UnicodeCharTokenizer}
          - {_target_: text.Lookup, vocab: "${letters}", unknown_token: <unk>, data_type: {_target_: torch.int64}}
      - {_target_: project, columns: [mel, letters]}
      - {_target_: pad, column: mel, axis: -1}
      - {_target_: pad, column: letters}
    sampler: {_target_: BucketBatchSampler, max_padded: "${frames_a_batch}", seed: "${seed}"}
  dev:
    source: {_target_: TedliumDataset, dataset_dir: "${data}", release: "${release}", usage: dev}
    operations: ${splits.train.operations}
    loader: {batch_size: 16}
