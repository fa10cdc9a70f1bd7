import numpy as np
import pytest
import scipy.fft
import scipy.signal
from pydantic import ValidationError

from earmark.errors import InvalidInput
from earmark.model.layers import Conv, Dense, GlobalPool, MaxPool, walk
from earmark.model.network import Network
from earmark.networks.architectures import ARCHITECTURES, network
from earmark.runtime.torch.modules import PlainNetwork
from earmark_trainer.fitting import filters
from earmark_trainer.fitting.filters import fixed_filters


def lengths(name, kind):
    table = network(name, 10)
    layers = walk(table.layers, table.input)
    return [layer.output(at).steps for layer, at in layers if isinstance(layer, kind)]


@pytest.mark.parametrize(
    ("name", "parameters", "convolutions"),
    [
        ("abdoli-1600", 394_906, [785, 189, 44]),
        ("abdoli-8000", 116_890, [3969, 233, 7]),
        ("abdoli-16000", 256_538, [7969, 483, 23, 8]),
        ("abdoli-32000", 322_842, [15_969, 983, 54, 24, 11]),
        ("abdoli-50999", 421_146, [25_468, 1576, 91, 42, 20]),
        ("abdoli-gammatone", 550_506, [15_489, 953, 52, 23]),
    ],
)
def test_abdoli_networks_are_the_papers(name, parameters, convolutions):
    assert network(name, 10).parameters == parameters
    assert lengths(name, Conv) == convolutions


@pytest.mark.parametrize(
    ("name", "millions"),
    [("m5", 0.56), ("m8", 0.79), ("m11", 1.79), ("m15", 2.84), ("m18", 3.69), ("m34-res", 4.0)],
)
def test_purohit_networks_are_the_papers(name, millions):
    assert network(name, 10).parameters == pytest.approx(millions * 1e6, rel=0.006)
    assert lengths(name, MaxPool) == [5000, 1250, 312, 78]


def test_compact_keeps_to_its_budget():
    table = network("compact", 50)
    assert table.parameters <= 500_000
    assert table.multiply_adds / table.frame_seconds <= 50e6


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_table_describes_the_module(name):
    table = network(name, 10)
    plain = PlainNetwork(table, fixed_filters(table))
    assert sum(p.numel() for p in plain.parameters() if p.requires_grad) == table.parameters
    assert {key: tensor.shape for key, tensor in plain.tensors().items()} == table.tensors
    for seconds in ARCHITECTURES[name].frame_seconds_range or ():
        assert network(name, 10, frame_seconds=seconds).frame_seconds == seconds


def test_gammatone_filters_have_unit_gain_from_100_hz_to_7500():
    gains = np.abs(np.fft.rfft(filters.gammatone_bank(64, 512, 16_000), 16_000))
    peaks_hz = gains.argmax(axis=1)
    assert peaks_hz[0] == pytest.approx(100, abs=3)
    assert peaks_hz[-1] == pytest.approx(7500, abs=500)
    assert (np.diff(peaks_hz) > 0).all()
    assert gains.max(axis=1) == pytest.approx(1, abs=0.1)


def test_a_gammatone_filter_is_scipys_reversed():
    theirs, _ = scipy.signal.gammatone(100, "fir", numtaps=512, fs=16_000)
    ours = filters.gammatone_bank(64, 512, 16_000)[0, ::-1]
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9999


def test_the_dct_is_scipys():
    expected = scipy.fft.dct(np.eye(40), norm="ortho", axis=0)
    np.testing.assert_allclose(
        fixed_filters(network("m5-mfcc", 2))["layers.1.weight"][:, 0, :, 0], expected, atol=1e-5
    )


def test_a_wrong_name_or_frame_says_what_is_allowed():
    with pytest.raises(InvalidInput, match="compact, abdoli-1600"):
        network("m9", 10)
    with pytest.raises(InvalidInput, match=r"0\.5 to 10 s, not 11 s"):
        network("m8", 10, frame_seconds=11)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([Conv(channels=60_000, kernel=(1, 1)), GlobalPool()], "values for one frame"),
        ([Conv(channels=1, kernel=(1, 20_000)), GlobalPool()], "too short"),
        ([Conv(channels=4, kernel=(1, 3))], "must follow a flatten"),
    ],
)
def test_an_unsound_table_is_refused(layers, message):
    with pytest.raises(ValidationError, match=message):
        Network(
            architecture="x",
            sample_rate=16_000,
            frame_samples=16_000,
            layers=(*layers, Dense(width=2)),
        )
