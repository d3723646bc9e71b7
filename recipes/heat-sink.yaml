description: One network for a family of heat sinks, with and without encoding the design.
problem: {name: heat-sink}
like: fourier-raw
# The models named "raw" take the patch's width and the Péclet number as they are.
networks:
  fourier:
    init_args: &encoded {depth: 4, modes: 6, scale: [0.5, 0.25], parameter_modes: 1}
  modified-fourier: {init_args: *encoded}
  highway-fourier: {init_args: *encoded}
  siren: {init_args: {depth: 4, omega: [6, 3], parameter_modes: 1}}
  dgm: {init_args: {depth: 3, width: 8, parameter_modes: 1}}
  fourier-raw:
    class_path: fourier
    init_args: {depth: 4, width: 16, modes: 6, scale: [0.5, 0.25], encode_parameters: false}
  modified-fourier-raw:
    class_path: modified-fourier
    init_args: &raw {depth: 4, modes: 6, scale: [0.5, 0.25], encode_parameters: false}
  highway-fourier-raw: {class_path: highway-fourier, init_args: {<<: *raw, width: 13}}
  siren-raw: {class_path: siren, init_args: {depth: 4, omega: [6, 3], encode_parameters: false}}
  dgm-raw: {class_path: dgm, init_args: {depth: 3, encode_parameters: false}}
base:
  model:
    init_args: {optimiser_arguments: {floor: 0.01}}
  data:
    init_args: {points: 1024, condition_points: 128, counts: {heated: 512}, candidates: 8}
  trainer: {precision: 64-true}

scales:
  quick:
    note: "A demonstration: too few steps and seeds to rank the models."
    problem: {cells: 64}
    models: [fourier, fourier-raw]
    base:
      trainer: {max_steps: 80}

  laptop:
    models: [fourier, fourier-raw, modified-fourier, modified-fourier-raw, highway-fourier,
             highway-fourier-raw, siren, siren-raw, dgm, dgm-raw]
    base:
      trainer: {max_steps: 500}
