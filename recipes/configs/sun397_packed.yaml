# torch-minddata convert sun397 data/SUN397 usage=train --repack 512 --format raw -o packs/train.mindrecord
# torch-minddata convert sun397 data/SUN397 usage=test --repack 512 --format raw -o packs/test.mindrecord
# python recipes/image_classifier.py --config recipes/configs/sun397_packed.yaml data=packs
data: null
generated: {_target_: torch_minddata.cli.corpora.write_sun397_packs, rows: 256}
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
    source: {_target_: MindDataset, dataset_files: "${data}/train.mindrecord"}
    operations:
      - _target_: map
        input_columns: image
        operations:
          - {_target_: vision.RandomCropDecodeResize, size: "${crop}"}
          - {_target_: vision.RandomHorizontalFlip}
    sampler: {seed: "${seed}"}
    loader: {batch_size: "${batch_size}", drop_last: true}
  test:
    source: {_target_: MindDataset, dataset_files: "${data}/test.mindrecord"}
    operations:
      - _target_: map
        input_columns: image
        operations: {_target_: vision.DecodeResize, size: "${resize}", center_crop: "${crop}"}
    loader: {batch_size: "${batch_size}"}
