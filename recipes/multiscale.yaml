description: Spectral bias, and the Fourier features at several scales that overcome it.
# Scales are in cycles per half of an axis. Each MLP has the size, points and steps of the others.
networks:
  poisson-multiscale:
    class_path: multiscale-fourier
    init_args: {depth: 2, width: 16, modes: 16, scale: 0.5, scales: [1, 10]}
    <<: &poisson
      problem: {name: poisson}
      base:
        data:
          init_args: {points: 512, condition_points: 2}
        trainer: {max_steps: 100}
  poisson-mlp: {class_path: mlp, init_args: {depth: 3}, like: poisson-multiscale, <<: *poisson}

  heat-spatiotemporal:
    class_path: spatiotemporal-fourier
    init_args: {depth: 1, width: 4, modes: 256, scale: [100, 0.1], activation: sin}
    <<: &heat
      problem: {name: heat}
      base:
        data:
          init_args: {points: 640, counts: {initial: 896, ends: 32}}
        trainer: {max_steps: 400}
  heat-mlp: {class_path: mlp, init_args: {depth: 3}, like: heat-spatiotemporal, <<: *heat}

  wave-multiscale:
    class_path: multiscale-fourier
    init_args: {depth: 2, width: 8, modes: 64, scale: [0.05, 0.45], scales: [1, 10], activation: sin}
    <<: &wave
      problem: {name: wave}
      base:
        data:
          init_args: {points: 768, condition_points: 128}
        trainer: {max_steps: 240}
  wave-spatiotemporal:
    class_path: spatiotemporal-fourier
    init_args: {depth: 2, modes: 24, scale: [0.4, 0.6], scales: [[1], [1, 10]], activation: sin}
    like: wave-multiscale
    <<: *wave
  wave-mlp: {class_path: mlp, init_args: {depth: 3}, like: wave-multiscale, <<: *wave}
base:
  trainer: {precision: 64-true}

scales:
  quick:
    note: "A demonstration: one seed, and without the heat equation."
    models: [poisson-mlp, poisson-multiscale, wave-mlp, wave-spatiotemporal]
    networks:
      wave-mlp: &short {base: {trainer: {max_steps: 80}}}
      wave-spatiotemporal: *short

  laptop:
    models: [poisson-mlp, poisson-multiscale, heat-mlp, heat-spatiotemporal,
             wave-mlp, wave-multiscale, wave-spatiotemporal]
    seeds: [0, 1, 2]
