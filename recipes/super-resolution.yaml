description: Restoring turbulence from one point in four along each axis.
# Forced hard at three waves across the domain, so that it has scales the coarse grid cannot hold.
dataset:
  name: turbulence
  resolution: 64
  solving_resolution: 96
  viscosity: 2e-4
  forcing: 2.0
  forcing_periods: 3
  drag: 0.1
  spin_up: 10
models: [srresnet, pix2pix]
networks:
  srresnet: {init_args: {width: 32, blocks: 4}}
  pix2pix: {init_args: {width: 32, levels: 1, activation: gelu, norm: none}}
base:
  data:
    init_args: {upscale: 4, batch_size: 8}

scales:
  quick:
    note: "A demonstration: few trajectories and steps."
    sizes: [24]
    learning_rates: [5e-3]
    base:
      data:
        init_args: {validation_size: 3, test_size: 3}
      trainer: {max_steps: 600}

  laptop:
    sizes: [96]
    learning_rates: [5e-3]
    base:
      data:
        init_args: {validation_size: 6, test_size: 12}
      trainer: {max_steps: 3000}

  # No protocol is published for this problem: this is the same on a finer grid.
  paper:
    dataset: {resolution: 256, solving_resolution: 384, viscosity: 2e-5}
    sizes: [1000]
    seeds: [0, 1, 2]
    learning_rates: [1e-3, 3e-3]
    networks:
      srresnet: {init_args: {width: 64, blocks: 16}}
      pix2pix: {init_args: {width: 64, levels: 2, blocks: 9}}
    base:
      data:
        init_args: {batch_size: 32, validation_size: 50, test_size: 100}
      trainer: {max_epochs: 100}
