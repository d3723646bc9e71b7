description: What each training method and architecture buys, on shallow water at one size.
dataset: {name: shallow-water, resolution: 24}
parameters: 150_000
sizes: [64]
learning_rates: [1e-2]
models: [unet, unet+muon, unet+change, unet+coordinates, unet+two-levels, unet+symmetries,
         unet+averaging, unet+rollouts, gca-unet, gca+muon, gca+change, gca+coordinates,
         gca+two-levels, gca+symmetries, gca+averaging, gca+rollouts, ufno, gca-ufno, fno, gca-fno]
networks:
  # Each entry adds to the one above it, but averaging and rollouts both add to the symmetries.
  unet: &plain {class_path: unet, init_args: {multipliers: [1, 2, 2], blocks: 1}}
  unet+muon: &muon {<<: *plain, base: {model: {init_args: {optimiser: muon}}}}
  unet+change: &change {<<: *muon, change: true}
  unet+coordinates: &coordinates {<<: *change, coordinates: true}
  unet+two-levels: &two-levels {<<: *coordinates, init_args: &shape {multipliers: [1, 2], blocks: 1}}
  unet+symmetries: &symmetries
    <<: *two-levels
    base: {model: {init_args: &methods {optimiser: muon, symmetries: [shift-lon, mirror-lat]}}}
  unet+averaging: &averaging {<<: *symmetries, base: {model: {init_args: {<<: *methods, averaging: 0.05}}}}
  unet+rollouts: &rollouts
    <<: *symmetries
    base: {model: {init_args: *methods}, data: {init_args: {training_rollout: 2}}}

  # With AdamW, each UNet has the rate that the reproduction's search chose for it.
  gca-unet: {<<: *plain, class_path: gca-unet, learning_rates: [3e-2]}
  gca+muon: {<<: *muon, class_path: gca-unet}
  gca+change: {<<: *change, class_path: gca-unet}
  gca+coordinates: {<<: *coordinates, class_path: gca-unet}
  gca+two-levels: {<<: *two-levels, class_path: gca-unet}
  gca+symmetries: {<<: *symmetries, class_path: gca-unet}
  gca+averaging: {<<: *averaging, class_path: gca-unet}
  gca+rollouts: {<<: *rollouts, class_path: gca-unet}

  # The other architectures train as unet+symmetries does.
  ufno: &ufno {<<: *symmetries, class_path: ufno, init_args: {<<: *shape, modes: 4}}
  gca-ufno: {<<: *ufno, class_path: gca-ufno}
  fno: &fno {<<: *symmetries, class_path: fno, init_args: {modes: [6, 8], positions: false}}
  gca-fno: {<<: *fno, class_path: gca-fno}
base:
  data:
    init_args: {history: 2, batch_size: 8, validation_size: 16, test_size: 32}

scales:
  quick:
    note: "A demonstration: too few steps to rank the methods."
    dataset: {resolution: 16}
    models: [unet, unet+muon, unet+coordinates, unet+symmetries, gca+symmetries, ufno]
    parameters: 40_000
    sizes: [16]
    base:
      data:
        init_args: {validation_size: 4, test_size: 4}
      trainer: {max_steps: 400}

  laptop:
    base:
      trainer: {max_steps: 2000}
