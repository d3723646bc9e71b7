description: A shock in Burgers' equation by three optimisers, and its viscosity from noisy data.
problem: {name: burgers}
networks:
  gauss-newton: &mlp {class_path: mlp, init_args: {depth: 4, width: 16}}
  # These two get about as much processor time as Gauss–Newton.
  adam:
    <<: *mlp
    learning_rates: [3e-3, 1e-2, 3e-2]
    base:
      model:
        init_args: {optimiser: adam}
      trainer: {max_steps: 4000, precision: 32-true}
  lbfgs:
    <<: *mlp
    base:
      model:
        init_args: {optimiser: lbfgs}
      data:
        init_args: {points: 4096, candidates: 1}
      trainer: {max_steps: 140}
  inverse:
    <<: *mlp
    problem: {guess: 0.03}
    base:
      data:
        init_args: {observations: 2000, noise: 0.01, points: 768}
      trainer: {max_steps: 120}
base:
  model:
    init_args: {weights: {pde: 0.1}}
  data:
    init_args: {points: 1024, condition_points: 128, candidates: 8}
  trainer: {precision: 64-true}

scales:
  quick:
    note: "A demonstration: few steps."
    models: [gauss-newton, inverse]
    base:
      trainer: {max_steps: 120}

  laptop:
    models: [gauss-newton, lbfgs, adam, inverse]
    base:
      trainer: {max_steps: 400}
