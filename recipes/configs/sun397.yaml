# torchrun --nproc-per-node 2 recipes/image_classifier.py --config recipes/configs/sun397.yaml data=data/SUN397
data: null
generated: {_target_: torch_minddata.cli.corpora.write_sun397, rows: 256}
seed: 0
epochs: 4
checkpoint_every: 100
batch_size: 16 # on each rank
crop: 224
resize: 256

model: {_target_: torchvision.models.resnet18}
optimizer: {_target_: torch.optim.AdamW, lr: 0.001}
normalize: {_target_: vision.Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

splits:
  train:
    source: {_target_: SUN397Dataset, dataset_dir: "${data}", usage: train, decode: false}
    operations:
      - _target_: map
        input_columns: image
        operations:
          - {_target_: vision.RandomCropDecodeResize, size: "${crop}"}
          - {_target_: vision.RandomHorizontalFlip}
    sampler: {seed: "${seed}"}
    loader: {batch_size: "${batch_size}", drop_last: true}
  test:
    source: {_target_: SUN397Dataset, dataset_dir: "${data}", usage: test, decode: false}
    operations:
      - _target_: map
        input_columns: image
        operations: {_target_: vision.DecodeResize, size: "${resize}", center_crop: "${crop}"}
    loader: {batch_size: "${batch_size}"}
