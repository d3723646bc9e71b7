description: Ten frames of forced turbulence from the ten before, with and without the equation.
dataset: {name: turbulence}
models: [fno-2d, fno-3d, pino, unet]
learning_rates: [1e-2]
networks:
  fno-2d: {class_path: fno, unroll: true, init_args: {width: 16, modes: 6}}
  fno-3d: {class_path: fno, init_args: &fno-3d {width: 16, modes: [6, 6, 4], space_time: true}}
  # The 3D FNO, with the residual on its trajectories and on the first frames of as many others.
  pino:
    class_path: fno
    init_args: *fno-3d
    base:
      model: {init_args: {loss: mse, pde_weight: 1}}
      data: {init_args: {extra_inputs: 200}}
  unet: {init_args: {width: 16, multipliers: [1, 2, 2], blocks: 1}}
base:
  model:
    init_args: {loss: relative-l2, optimiser: muon, rollout_steps: 10}
  data:
    init_args: {history: 10, horizon: 10, batch_size: 4}

scales:
  quick:
    note: "A demonstration: a coarse grid and too few steps to rank the models."
    dataset: {resolution: 16, solving_resolution: 24}
    sizes: [48]
    networks:
      fno-2d: {init_args: {width: 12, modes: 4, depth: 2}}
      fno-3d: &quick {init_args: {width: 12, modes: [4, 4, 3], depth: 2}}
      pino: {<<: *quick, base: {data: {init_args: {extra_inputs: 48}}}}
      unet: {init_args: {multipliers: [1, 2]}}
    base:
      data:
        init_args: {validation_size: 8, test_size: 12}
      trainer: {max_steps: 300}

  laptop:
    sizes: [200]
    base:
      data:
        init_args: {validation_size: 24, test_size: 50}
      trainer: {max_steps: 1500}

  # The FNO paper's ν = 1e-3: 64², to t = 50, from 1,000 trajectories.
  paper:
    dataset: {resolution: 64, frames: 50}
    sizes: [1000]
    seeds: [0, 1, 2]
    learning_rates: [1e-3]
    networks:
      fno-2d: {init_args: {width: 32, modes: 12}}
      fno-3d: &paper {init_args: {width: 20, modes: 8}}
      pino: {<<: *paper, base: {data: {init_args: {extra_inputs: 1000}}}}
      unet: {init_args: {width: 32, multipliers: [1, 2, 2, 2], blocks: 2}}
    base:
      model:
        init_args: {optimiser: adamw, weight_decay: 1e-4, rollout_steps: 40}
      data:
        init_args: {horizon: 40, batch_size: 20, validation_size: 100, test_size: 200}
      trainer: {max_epochs: 500}
