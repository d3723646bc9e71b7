"""The peers' FNOs, each set up as the function that ours computes, with its weights copied to ours.

All have a linear lift and a decoder of twice their width, and none pads or adds positions. Peers
halve the spectrum along the last axis and we along the first, so their grids are `mirrored`.
"""

import itertools

import torch
from torch import Tensor, nn


def mirrored(x: Tensor) -> Tensor:
    """The axes after the first two, in reverse."""
    return x.permute(0, 1, *range(x.dim() - 1, 1, -1)).contiguous()


def neuraloperator(ours: nn.Module) -> nn.Module:
    from neuralop.models import FNO

    first, *others = ours.modes
    peer = FNO(
        # Its count n is of both signs together, and becomes n // 2 + 1 along its last axis.
        n_modes=(*(2 * modes for modes in reversed(others)), 2 * first - 1),
        in_channels=ours.in_channels,
        out_channels=ours.out_channels,
        hidden_channels=ours.lift.out_features,
        n_layers=len(ours.layers),
        lifting_channel_ratio=0,
        projection_channel_ratio=2,
        positional_embedding=None,
        use_channel_mlp=False,
    )
    # Without its channel MLP it applies σ twice in a row. Spare it the second.
    blocks, turns = peer.fno_blocks, itertools.cycle([nn.GELU(), nn.Identity()])
    blocks.non_linearity = lambda x: next(turns)(x)
    _copy_ends(ours, *peer.lifting.fcs, *peer.projection.fcs)
    for layer, spectral, skip in zip(ours.layers, blocks.convs, blocks.fno_skips, strict=True):
        _copy_layer(layer, spectral.weight.to_tensor(), skip.conv.weight, spectral.bias)
    return peer


def physicsnemo(ours: nn.Module) -> nn.Module:
    from physicsnemo.models.fno import FNO

    axes, width = len(ours.modes), ours.lift.out_features
    peer = FNO(
        in_channels=ours.in_channels,
        out_channels=ours.out_channels,
        decoder_layer_size=2 * width,
        decoder_activation_fn="gelu",
        dimension=axes,
        latent_channels=width,
        num_fno_layers=len(ours.layers),
        num_fno_modes=list(reversed(ours.modes)),
        padding=0,
        coord_features=False,
    )
    encoder = peer.spec_encoder
    # Its own lift has a hidden layer.
    encoder.lift_network = getattr(nn, f"Conv{axes}d")(ours.in_channels, width, 1)
    decoder = [layer for layer in peer.decoder_net.modules() if isinstance(layer, nn.Linear)]
    _copy_ends(ours, encoder.lift_network, *decoder)
    layers = zip(ours.layers, encoder.spconv_layers, encoder.conv_layers, strict=True)
    for layer, spectral, skip in layers:
        # It has a tensor for each combination of signs; that of the first axis varies fastest.
        corners = [torch.view_as_complex(weight) for weight in spectral.parameters()]
        for dim in range(2, 1 + axes):
            pairs = zip(corners[1::2], corners[::2], strict=True)
            corners = [torch.cat(pair, dim) for pair in pairs]
        _copy_layer(layer, corners[0], skip.weight, skip.bias)
    return peer


def _copy_ends(ours: nn.Module, *theirs: nn.Module) -> None:
    for layer, source in zip([ours.lift, ours.hidden, ours.last], theirs, strict=True):
        layer.load_state_dict({"weight": source.weight.flatten(1), "bias": source.bias})


def _copy_layer(layer: nn.Module, matrices: Tensor, weight: Tensor, bias: Tensor) -> None:
    """`matrices` is complex, (inputs, outputs, *modes), with the wavenumbers ascending."""
    pairs = torch.view_as_real(mirrored(matrices).movedim((0, 1), (-2, -1))).mT
    layer.mixing.load_state_dict({"weight": pairs})
    layer.pointwise.load_state_dict({"weight": weight.flatten(1), "bias": bias.flatten()})
