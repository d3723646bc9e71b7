description: Operator networks on Darcy flow, from permeability to pressure.
dataset: {name: darcy}
models: [fno, afno, deeponet, pix2pix, unet]
networks:
  fno: {init_args: {width: 32, modes: 12, depth: 4}}
  afno: {init_args: {width: 64, patch: 5}}
  deeponet: {init_args: {branch: cnn, trunk: fourier, width: 128}}
  pix2pix: {init_args: {width: 16}, base: &adamw {model: {init_args: {optimiser: adamw}}}}
  unet: {init_args: {width: 8, multipliers: [1, 2, 2, 2], blocks: 1}, base: *adamw}
base:
  model:
    init_args: {loss: relative-l2, optimiser: muon}
  data:
    init_args: {batch_size: 8}

scales:
  quick:
    note: "A demonstration: a coarse grid and too few steps to rank the models."
    dataset: {resolution: 29, solving_resolution: 85}
    sizes: [200]
    learning_rates: [5e-3]
    networks:
      fno: {init_args: {width: 16, modes: 6}}
      afno: {init_args: {width: 32, patch: 2}}
      deeponet: {init_args: {width: 64}}
      pix2pix: {init_args: {width: 8}}
      unet: {init_args: {multipliers: [1, 2, 2]}}
    base:
      data:
        init_args: {validation_size: 16, test_size: 24}
      trainer: {max_steps: 500}

  laptop:
    models: [fno, afno, deeponet, pix2pix, unet, fno-best]
    sizes: [1000]
    learning_rates: [5e-3]
    networks:
      # The same FNO with the square's symmetries, a loss on the gradient, and more steps.
      fno-best:
        class_path: fno
        base:
          model:
            init_args: {symmetries: [mirror-x, mirror-y, swap-x-y], gradient_weight: 0.3}
          trainer: {max_steps: 10000}
    base:
      data:
        init_args: {validation_size: 50, test_size: 125}
      trainer: {max_steps: 3000}

  # The FNO paper's batch, rate and epochs, with AdamW.
  paper:
    dataset: {resolution: 421}
    sizes: [1000]
    seeds: [0, 1, 2]
    learning_rates: [1e-3]
    networks:
      afno: {init_args: {width: 256, patch: 16, blocks: 8}}
      pix2pix: {init_args: {width: 64}}
      unet: {init_args: {width: 32, blocks: 2}}
    base:
      model:
        init_args: {optimiser: adamw, weight_decay: 1e-4}
      data:
        init_args: {batch_size: 20, validation_size: 100, test_size: 200}
      trainer: {max_epochs: 500}
