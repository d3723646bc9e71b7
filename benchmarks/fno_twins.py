"""The peers' FNOs, each set up as the function that ours computes, with its weights in our layout.

All have a linear lift and a decoder of twice their width, and none pads or adds positions. Peers
halve the spectrum along the last axis and we along the first, so their grids are `mirrored`.
"""

import itertools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

#: A network, and the state that makes ours the same function.
Twin = tuple[nn.Module, dict[str, Tensor]]


def mirrored(x: Tensor) -> Tensor:
    """The axes after the first two, in reverse."""
    return x.permute(0, 1, *range(x.dim() - 1, 1, -1)).contiguous()


def neuraloperator(
    in_channels: int, out_channels: int, width: int, modes: Sequence[int], depth: int
) -> Twin:
    from neuralop.models import FNO

    first, *others = modes
    peer = FNO(
        # Its count n is of both signs together, and becomes n // 2 + 1 along its last axis.
        n_modes=(*(2 * count for count in reversed(others)), 2 * first - 1),
        in_channels=in_channels,
        out_channels=out_channels,
        hidden_channels=width,
        n_layers=depth,
        lifting_channel_ratio=0,
        projection_channel_ratio=2,
        positional_embedding=None,
        use_channel_mlp=False,
    )
    # Without its channel MLP it applies σ twice in a row. Spare it the second.
    blocks, turns = peer.fno_blocks, itertools.cycle([nn.GELU(), nn.Identity()])
    blocks.non_linearity = lambda x: next(turns)(x)
    layers = [
        (spectral.weight.to_tensor(), skip.conv.weight, spectral.bias)
        for spectral, skip in zip(blocks.convs, blocks.fno_skips, strict=True)
    ]
    return peer, _state([*peer.lifting.fcs, *peer.projection.fcs], layers)


def physicsnemo(
    in_channels: int, out_channels: int, width: int, modes: Sequence[int], depth: int
) -> Twin:
    from physicsnemo.models.fno import FNO

    peer = FNO(
        in_channels=in_channels,
        out_channels=out_channels,
        decoder_layer_size=2 * width,
        decoder_activation_fn="gelu",
        dimension=len(modes),
        latent_channels=width,
        num_fno_layers=depth,
        num_fno_modes=list(reversed(modes)),
        padding=0,
        coord_features=False,
    )
    encoder, layers = peer.spec_encoder, []
    # Its own lift has a hidden layer.
    encoder.lift_network = getattr(nn, f"Conv{len(modes)}d")(in_channels, width, 1)
    decoder = [layer for layer in peer.decoder_net.modules() if isinstance(layer, nn.Linear)]
    for spectral, skip in zip(encoder.spconv_layers, encoder.conv_layers, strict=True):
        # It has a tensor for each combination of signs; that of the first axis varies fastest.
        corners = [torch.view_as_complex(weight) for weight in spectral.parameters()]
        for dim in range(2, 1 + len(modes)):
            pairs = zip(corners[1::2], corners[::2], strict=True)
            corners = [torch.cat(pair, dim) for pair in pairs]
        layers.append((corners[0], skip.weight, skip.bias))
    return peer, _state([encoder.lift_network, *decoder], layers)


def _state(ends: list[nn.Module], layers: Iterable[tuple[Tensor, ...]]) -> dict[str, Tensor]:
    """A layer's matrices are complex, (inputs, outputs, *modes), with the wavenumbers ascending."""
    state = {}
    for name, source in zip(["lift", "hidden", "last"], ends, strict=True):
        state |= {f"{name}.weight": source.weight.flatten(1), f"{name}.bias": source.bias}
    for index, (matrices, weight, bias) in enumerate(layers):
        pairs = torch.view_as_real(mirrored(matrices).movedim((0, 1), (-2, -1))).mT
        state[f"layers.{index}.mixing.weight"] = pairs
        state[f"layers.{index}.pointwise.weight"] = weight.flatten(1)
        state[f"layers.{index}.pointwise.bias"] = bias.flatten()
    return {name: value.detach() for name, value in state.items()}
