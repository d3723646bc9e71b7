description: Which architecture is best on your own store, and what more simulations would buy.
# The first of these that the data allows are compared.
tailor:
  models: [unet, fno, gca-unet, srresnet, resnet, clifford-unet, gca-resnet,
           particle-gnn, gca-gnn, particle-mlp, gca-mlp]
networks:
  resnet: &resnet {init_args: {blocks: 4}}
  gca-resnet: *resnet
  particle-gnn: &gnn {init_args: {blocks: 3}}
  gca-gnn: *gnn

scales:
  quick:
    note: "A first look: small networks, trained briefly. Confirm it with --scale laptop."
    tailor: {model_count: 3, size_count: 3, modes: [12, 5, 3], steps: 300, gigabytes: 0.1,
             batch_size: 8, batch_points: 4096, run_points: 800_000}
    parameters: 25_000
    seeds: [0, 1, 2]
    learning_rates: [1e-2]
    networks:
      fno: &quick-fno {init_args: {depth: 2}}
      gca-fno: *quick-fno
      resnet: &quick-resnet {init_args: {blocks: 2}}
      gca-resnet: *quick-resnet
    base:
      model:
        init_args: {rollout_steps: 3}

  laptop:
    tailor: {model_count: 4, size_count: 4, modes: [16, 8, 4], steps: 6000,
             batch_size: 8, batch_points: 16_384, run_points: 24_000_000}
    parameters: 150_000
    seeds: [0, 1, 2]
    learning_rates: [3e-3, 1e-2]
    search_size: 64

  gpu:
    tailor: {model_count: 4, size_count: 4, modes: [32, 12, 6], steps: 2000,
             batch_size: 32, batch_points: 147_456, run_points: 300_000_000}
    parameters: 2_000_000
    seeds: [0, 1, 2]
    learning_rates: [3e-3, 1e-2]
    search_size: 256
    runs_per_gpu: 4
