description: Darcy flow from data, from the equation, and from both; and four ways to differentiate.
dataset: {name: darcy}
models:
  - fno
  - pino
  - pde-only
  - jumps-differences
  - jumps-spectral
  - jumps-exact
  - jumps-hybrid
  - smooth-differences
  - smooth-spectral
  - smooth-exact
  - smooth-hybrid
learning_rates: [1e-2]
networks:
  fno:
    init_args: &fno {width: 32, modes: 12, depth: 4}
    base: {model: {init_args: {loss: relative-l2, gradient_weight: 1}}}
  # The PDE's terms are squares: at an error of 1%, this weight gives them the data loss's slope.
  pino:
    class_path: fno
    init_args: *fno
    base:
      model: {init_args: {loss: relative-l2, gradient_weight: 1, pde_weight: 50}}
      data: {init_args: {extra_inputs: 900}}
  # From here on, the training size counts inputs: no solution is seen.
  pde-only:
    class_path: fno
    init_args: *fno
    base: {model: {init_args: {data_weight: 0, pde_weight: 1}}}

  jumps-differences: &jumps
    class_path: fno
    init_args: {width: 16, modes: 8}
    dataset: {resolution: 43, solving_resolution: 127}
    sizes: [400]
    base:
      model: {init_args: {data_weight: 0, pde_weight: 1, derivatives: finite-differences}}
      trainer: &short {max_steps: 600}
  jumps-spectral:
    <<: *jumps
    base: &spectral
      model: {init_args: {data_weight: 0, pde_weight: 1, derivatives: spectral}}
      trainer: *short
  jumps-exact:
    <<: *jumps
    base: &exact
      model: {init_args: {data_weight: 0, pde_weight: 1, derivatives: exact}}
      trainer: *short
  jumps-hybrid:
    <<: *jumps
    base: &hybrid
      model: {init_args: {data_weight: 0, pde_weight: 1, derivatives: hybrid}}
      trainer: *short
  smooth-differences: &smooth
    <<: *jumps
    dataset: {resolution: 43, solving_resolution: 127, smoothing: 0.03}
  smooth-spectral: {<<: *smooth, base: *spectral}
  smooth-exact: {<<: *smooth, base: *exact}
  smooth-hybrid: {<<: *smooth, base: *hybrid}
base:
  model:
    init_args: {optimiser: muon}
  data:
    init_args: {batch_size: 8}

scales:
  quick:
    note: "A demonstration: a coarse grid and few steps."
    dataset: {resolution: 29, solving_resolution: 85}
    models: [fno, pino, pde-only]
    sizes: [16, 128]
    networks:
      fno: &small {init_args: {width: 16, modes: 6}}
      pino: {<<: *small, base: {data: {init_args: {extra_inputs: 200}}}}
      pde-only: *small
    base:
      data:
        init_args: {validation_size: 16, test_size: 32}
      trainer: {max_steps: 300}

  laptop:
    sizes: [25, 100, 400]
    base:
      data:
        init_args: {validation_size: 32, test_size: 125}
      trainer: {max_steps: 1500}

  # The grid of the Modulus example.
  paper:
    dataset: {resolution: 241, solving_resolution: 481}
    models: [fno, pino, pde-only]
    sizes: [25, 100, 400, 1000]
    seeds: [0, 1, 2]
    learning_rates: [1e-3, 3e-3]
    search_size: 100
    networks:
      pino: {base: {data: {init_args: {extra_inputs: 4000}}}}
    base:
      data:
        init_args: {batch_size: 20, validation_size: 100, test_size: 200}
      trainer: {max_steps: 25000}
