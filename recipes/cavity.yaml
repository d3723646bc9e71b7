description: Steady Navier–Stokes flow in the lid-driven cavity at Re 100.
problem: {name: cavity}
models: [mlp]
networks:
  mlp: {init_args: {depth: 4, width: 16}}
base:
  model:
    init_args: {optimiser_arguments: {floor: 0.01}}
  data:
    init_args: {points: 512, condition_points: 128, counts: {walls: 256}, candidates: 8}
  trainer: {precision: 64-true}

scales:
  quick:
    note: "A demonstration: one seed and few steps."
    base:
      trainer: {max_steps: 160}

  laptop:
    seeds: [0, 1, 2]
    base:
      trainer: {max_steps: 400}
