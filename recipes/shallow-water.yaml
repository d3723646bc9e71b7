description: Error against training data, for shallow water on the sphere.
dataset: {name: shallow-water}
like: gca-unet
networks:
  unet: {}
  clifford-unet: {}
  # The rotors' epsilon is that of the authors' code.
  rotational-unet: {init_args: {epsilon: 1e-4}}
  gca-unet: {init_args: {epsilon: 1e-4}}
  resnet: {init_args: {blocks: 4}}
  clifford-resnet: {init_args: {blocks: 4}}
  rotational-resnet: {init_args: {blocks: 4, epsilon: 1e-4}}
  gca-resnet: {init_args: {blocks: 4, epsilon: 1e-4}}
base:
  data:
    init_args: {history: 2, batch_size: 8}

scales:
  quick:
    note: "A demonstration: too few steps and seeds to rank the models."
    dataset: {resolution: 16}
    models: [unet, gca-unet, resnet, gca-resnet]
    sizes: [2, 8, 32]
    learning_rates: [1e-2]
    networks:
      unet: &quick-unet {init_args: {multipliers: [1, 2], blocks: 1}}
      clifford-unet: *quick-unet
      rotational-unet: *quick-unet
      gca-unet: {init_args: {multipliers: [1, 2], blocks: 1, width: 4}}
    base:
      data:
        init_args: {validation_size: 4, test_size: 4}
      trainer: {max_steps: 400}

  laptop:
    dataset: {resolution: 24}
    models: [unet, clifford-unet, rotational-unet, gca-unet,
             resnet, clifford-resnet, rotational-resnet, gca-resnet]
    sizes: [4, 16, 64, 256]
    seeds: [0, 1, 2]
    learning_rates: [3e-3, 1e-2, 3e-2]
    search_size: 64
    networks:
      unet: &laptop-unet {init_args: {multipliers: [1, 2, 2], blocks: 1}}
      clifford-unet: *laptop-unet
      rotational-unet: *laptop-unet
      gca-unet: {init_args: {multipliers: [1, 2, 2], blocks: 1, width: 4}}
      # Checks of the ranking, for --models. They keep the rates that the search chose.
      unet-doubled:
        <<: *laptop-unet
        class_path: unet
        learning_rates: [1e-2]
        base: {trainer: {max_steps: 12000}}
      gca-unet-doubled:
        class_path: gca-unet
        init_args: {multipliers: [1, 2, 2], blocks: 1, width: 4, epsilon: 1e-4}
        learning_rates: [3e-2]
        base: {trainer: {max_steps: 12000}}
    base:
      data:
        init_args: {validation_size: 16, test_size: 32}
      trainer: {max_steps: 6000}

  gpu:
    dataset: {resolution: 48}
    models: [unet, clifford-unet, rotational-unet, gca-unet,
             resnet, clifford-resnet, rotational-resnet, gca-resnet]
    sizes: [4, 16, 64, 256]
    seeds: [0, 1, 2]
    learning_rates: [3e-3, 1e-2, 3e-2]
    search_size: 64
    runs_per_gpu: 6
    networks:
      unet: &gpu-unet {init_args: {multipliers: [1, 2, 2], blocks: 1}}
      clifford-unet: *gpu-unet
      rotational-unet: *gpu-unet
      gca-unet: {init_args: {multipliers: [1, 2, 2], blocks: 1, width: 8}}
    base:
      data:
        init_args: {batch_size: 16, validation_size: 16, test_size: 64}
      trainer: {max_steps: 2000}

  # PDEArena's training settings, with the published GCA-UNet. The ResNets' size is our choice.
  paper:
    dataset: {resolution: 96, interval: 2}
    models: [unet, clifford-unet, rotational-unet, gca-unet,
             resnet, clifford-resnet, rotational-resnet, gca-resnet]
    sizes: [256, 1024, 4096, 16384]
    seeds: [0, 1, 2]
    learning_rates: [2e-4]
    networks:
      gca-unet: {init_args: {width: 32}}
      resnet: &paper-resnet {init_args: {blocks: 8}, like: gca-resnet}
      clifford-resnet: *paper-resnet
      rotational-resnet: *paper-resnet
      gca-resnet: {init_args: {blocks: 8, width: 64}}
    base:
      model:
        init_args: {weight_decay: 1e-5, warmup: 0.1, gradient_clip: 0}
      data:
        init_args: {batch_size: 32, validation_size: 256, test_size: 512}
      trainer: {max_epochs: 50}
