"""microsoft/cliffordlayers' networks, and the map from their weights to ours."""

from collections.abc import Callable, Iterator, Sequence

import torch
from cliffordlayers.models.basic import custom_layers
from cliffordlayers.models.basic.twod import CliffordBasicBlock2d
from cliffordlayers.models.gca import twod
from cliffordlayers.nn.modules import gcan
from cliffordlayers.nn.modules.cliffordconv import CliffordConv2d
from torch import Tensor, nn

from zoo.layers.convolution import Convolution
from zoo.layers.gates import MSiLU
from zoo.layers.norms import GradeNorm


def options(name: str) -> dict[str, float]:
    """The peer's choices that ours must take to compute the same function."""
    return {} if name.startswith("clifford") else {"epsilon": 1e-4}


def same_norm(name: str) -> bool:
    """The peer's whitening takes each feature's statistics apart, and applies L⁻ᵀ for our L⁻¹."""
    return name.startswith("gca")


def build(
    name: str,
    inputs: int,
    outputs: int,
    width: int,
    blocks: int,
    multipliers: Sequence[int],
    *,
    norm: bool,
) -> nn.Module:
    """The peer's network, from and to so many triples.

    Its own Clifford ResNet pads the grid by nine cells and has other 1×1 layers at its ends. So its
    blocks are put between the ends that ours has, which leaves both the same convolutions.
    """
    if name == "gca-unet":
        depth = {"ch_mults": multipliers, "n_blocks": blocks}
        return twod.CliffordG3UNet2d(inputs, outputs, width, norm=norm, **depth)
    if name == "gca-resnet":
        return twod.CliffordG3ResNet2d([blocks], inputs, outputs, width, norm=norm)
    kind = {"rotation": name == "rotational-resnet"}
    g = [-1, -1] if kind["rotation"] else [1, 1]
    return nn.Sequential(
        custom_layers.CliffordConv2dScalarVectorEncoder(g, inputs, width, **kind),
        nn.GELU(),
        CliffordConv2d(g, width, width, 1, **kind),
        *(CliffordBasicBlock2d(g, width, width, norm=norm, **kind) for _ in range(blocks)),
        CliffordConv2d(g, width, width, 1, **kind),
        nn.GELU(),
        custom_layers.CliffordConv2dScalarVectorDecoder(g, width, outputs, **kind),
    )


def to_peer(x: Tensor) -> Tensor:
    """(batch, 3n, y, x) as the peer's (batch, n, y, x, 3)."""
    return x.unflatten(1, (-1, 3)).movedim(2, -1).contiguous()


def translate(
    ours: nn.Module, peer: nn.Module, x: Tensor, read: Callable[[Tensor], Tensor]
) -> Iterator[tuple[nn.Parameter, Tensor]]:
    """Our parameters, each with `read` of the peer's matching ones in our layout.

    Layers are paired in the order in which they run on `x`. The peer's last Clifford
    convolution has no bias, so ours is left out.
    """
    our_layers = _in_running_order(ours, x, (Convolution, MSiLU, GradeNorm))
    kinds = (
        CliffordConv2d,
        gcan._CliffordG3ConvNd,
        gcan.CliffordG3LinearVSiLU,
        gcan.CliffordG3GroupNorm,
    )
    for layer, theirs in zip(our_layers, _in_running_order(peer, to_peer(x), kinds), strict=True):
        if isinstance(theirs, CliffordConv2d):
            weights = list(theirs.weight)[: len(layer.weight)]
            yield layer.weight, torch.stack([read(weight) for weight in weights]).movedim(2, -1)
            if theirs.bias is not None:
                yield layer.bias, read(theirs.bias).T.flatten()
        elif isinstance(layer, Convolution):
            # Quaternion units i, j, k are the bivectors −e23, e13, −e12. The peer's transposed
            # convolution applies the inverse rotation.
            real, i, j, k, scale = (read(weight) for weight in list(theirs.weights)[:5])
            sign = -1 if layer.transposed else 1
            weight = torch.stack([real, -sign * k, sign * j, -sign * i, scale])
            yield layer.weight, weight.movedim(1 if layer.transposed else 2, -1)
            if layer.bias is not None:
                yield layer.bias, torch.stack([read(b) for b in theirs.bias], -1).flatten()
        else:
            theirs = theirs.conv if isinstance(layer, MSiLU) else theirs
            yield layer.weight, read(theirs.weight).reshape(layer.weight.shape)
            yield layer.bias, read(theirs.bias).reshape(layer.bias.shape)


def _in_running_order(network: nn.Module, x: Tensor, kinds: tuple[type, ...]) -> list[nn.Module]:
    order: list[nn.Module] = []
    layers = [layer for layer in network.modules() if isinstance(layer, kinds)]
    hooks = [layer.register_forward_pre_hook(lambda m, _: order.append(m)) for layer in layers]
    with torch.no_grad():
        network(x[:1])
    for hook in hooks:
        hook.remove()
    return order
