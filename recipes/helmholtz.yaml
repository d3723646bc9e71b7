description: Ten coordinate networks of one size on the Helmholtz equation, error against time.
problem: {name: helmholtz}
models: [mlp, fourier, modified-fourier, highway-fourier, multiscale-fourier,
         spatiotemporal-fourier, siren, dgm, fourier-filter, gabor-filter]
like: fourier
networks:
  mlp: {init_args: {depth: 3}}
  fourier: {init_args: {depth: 2, width: 20}}
  modified-fourier: {init_args: {depth: 2}}
  highway-fourier: {init_args: {depth: 2}}
  multiscale-fourier: {init_args: {depth: 2, scales: [0.5, 2]}}
  spatiotemporal-fourier: {init_args: {depth: 2}}
  siren: {init_args: {depth: 3, omega: 10}}
  dgm: {init_args: {depth: 3}}
  fourier-filter: {init_args: {depth: 3}}
  gabor-filter: {init_args: {depth: 3}}
base:
  trainer: {precision: 64-true}

scales:
  quick:
    note: "A demonstration: too few steps for the MLP, which starts slowly."
    base:
      data:
        init_args: {points: 384, condition_points: 128}
      trainer: {max_steps: 60}

  laptop:
    base:
      data:
        init_args: {points: 768, condition_points: 192}
      trainer: {max_steps: 200}
