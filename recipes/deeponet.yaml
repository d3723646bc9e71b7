description: DeepONets trained on solutions, and on the equation alone.
dataset: {name: diffusion-reaction}
models: [antiderivative-data, antiderivative-physics, diffusion-data, diffusion-physics]
learning_rates: [3e-3]
networks:
  antiderivative-data: &antiderivative
    class_path: deeponet
    dataset: {name: antiderivative}
    init_args: {width: 64, depth: 1, trunk: fourier, trunk_arguments: {depth: 2, scale: 0.4}}
  # A physics-informed model sees as many inputs as its twin, and no solution.
  antiderivative-physics:
    <<: *antiderivative
    base: &physics
      model:
        init_args: {data_weight: 0, pde_weight: 1, derivatives: exact}
  diffusion-data: &diffusion
    class_path: deeponet
    # The source is constant along t, so one sensor serves that axis.
    init_args:
      width: 64
      depth: 1
      sensors: [1, 100]
      trunk: fourier
      trunk_arguments: {depth: 2, scale: [0.15, 0.5]}
  diffusion-physics:
    <<: *diffusion
    base: *physics
base:
  model:
    init_args: {loss: mse, optimiser: muon}
  data:
    init_args: {batch_size: 32}
  # bfloat16 rounds more coarsely than these errors.
  trainer: {precision: 32-true}

scales:
  quick:
    note: "A demonstration: a coarse grid and few steps."
    dataset: {resolution: 34, instants: 12}
    sizes: [400]
    base:
      data:
        init_args: {validation_size: 32, test_size: 48}
      trainer: {max_steps: 600}

  laptop:
    sizes: [2000]
    seeds: [0, 1, 2]
    base:
      data:
        init_args: {validation_size: 64, test_size: 250}
      trainer: {max_steps: 2000}

  # Plain tanh networks, trained long with AdamW. A step takes the whole grid of each input.
  paper:
    sizes: [10000]
    seeds: [0, 1, 2]
    learning_rates: [1e-3]
    networks:
      antiderivative-data: &paper
        init_args: {width: 50, depth: 5, activation: tanh, trunk: mlp, trunk_arguments: null}
      antiderivative-physics: *paper
      diffusion-data: *paper
      diffusion-physics: *paper
    base:
      model:
        init_args: {optimiser: adamw, weight_decay: 0}
      data:
        init_args: {batch_size: 100, validation_size: 500, test_size: 1000}
      trainer: {max_steps: 120000}
