from avreid import testing


def test_spectrum():
    testing.check_audio_extractor("spectrum", window=256)


def test_stripes():
    testing.check_video_extractor("stripes")


def test_margin():
    testing.check_rho("margin")
