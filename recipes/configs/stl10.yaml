# torchrun --nproc-per-node 2 recipes/image_classifier.py data=data/stl10_binary epochs=100
data: null
generated: {_target_: torch_minddata.cli.corpora.write_stl10, rows: 640}
seed: 0
epochs: 3
checkpoint_every: 100
batch_size: 32 # on each rank

model: {_target_: torchvision.models.resnet18}
optimizer: {_target_: torch.optim.AdamW, lr: 0.001}
normalize: {_target_: vision.Normalize, mean: [0.447, 0.440, 0.407], std: [0.260, 0.257, 0.271]}

splits:
  train:
    source: {_target_: STL10Dataset, dataset_dir: "${data}", usage: train}
    operations:
      - _target_: map
        input_columns: image
        operations:
          - {_target_: vision.RandomCrop, size: 96, padding: 4}
          - {_target_: vision.RandomHorizontalFlip}
    sampler: {seed: "${seed}"}
    loader: {batch_size: "${batch_size}", drop_last: true}
  test:
    source: {_target_: STL10Dataset, dataset_dir: "${data}", usage: test}
    loader: {batch_size: "${batch_size}"}
