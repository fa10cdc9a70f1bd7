"""A version's stored clips are bounded, private, and go with it."""

import io
import zipfile
from itertools import repeat

import numpy as np

from earmark.registry.clips import MAX_CLIP_SECONDS, MAX_CLIPS, MAX_SAMPLES, Clip, ClipSet
from tests.support.tones import tone_bundle, tone_clips


def test_endless_clips_are_cut_off_at_the_bounds():
    short, long = (Clip(np.zeros(length, np.float32), (), 1, 1) for length in (10, 1_000_000))
    assert len(ClipSet.gather(repeat(short), 48000, held_out=True)) == MAX_CLIPS
    assert len(ClipSet.gather(repeat(long), 48000, held_out=True).audio) == MAX_SAMPLES


def test_a_long_recording_is_cut_around_its_loudest_moment():
    samples = np.zeros(3600 * 100, np.float32)
    samples[200_000] = -0.5
    clips = ClipSet.gather([Clip(samples, ("shot",), 1, 1)], 100, held_out=True)
    kept = clips.samples(clips.index.entries[0])
    assert (len(kept), kept.min()) == (MAX_CLIP_SECONDS * 100, -0.5)


def test_clips_are_kept_out_of_the_export_and_deleted_with_their_version(registry):
    clips = tone_clips([2**55, 1], labels=" bcdefgh")
    registry.publish("tones", tone_bundle())
    version = registry.publish("tones", tone_bundle(), clips=clips)
    stored = registry.clips(registry.resolve("tones:2"))
    assert stored.index == clips.index
    np.testing.assert_equal(stored.audio, clips.audio)
    exported = zipfile.ZipFile(io.BytesIO(registry.export(version)))
    assert exported.namelist() == ["manifest.json", "weights.safetensors"]
    registry.delete("tones", 2)
    assert [file in registry._storage.sizes() for file in version.files] == [False, True]
