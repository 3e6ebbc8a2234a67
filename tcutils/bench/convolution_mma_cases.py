"""Benchmarks of the convolution rungs on mma.sync: mostly the first layers of image networks."""

from tcutils.bench.convolution_cases import comparison

CASES = (
    comparison(
        "first-7x7",
        "bfloat16, 7 × 7, stride 2, 3 → 64 channels of 224 × 224",
        (128, 3, 224, 224),
        (64, 3, 7, 7),
        stride=2,
        padding=3,
        rungs=("implicit_gemm", "few_channels"),
        beside_copy=True,
    ),
    comparison(
        "first-7x7-padded",
        "bfloat16, 7 × 7, stride 2, 4 → 64 channels of 224 × 224",
        (128, 4, 224, 224),
        (64, 4, 7, 7),
        stride=2,
        padding=3,
    ),
    comparison(
        "first-3x3",
        "bfloat16, 3 × 3, stride 2, 3 → 32 channels of 224 × 224",
        (128, 3, 224, 224),
        (32, 3, 3, 3),
        stride=2,
        padding=1,
    ),
    comparison(
        "first-digits",
        "bfloat16, 3 × 3, 1 → 32 channels of 28 × 28, batch 64",
        (64, 1, 28, 28),
        (32, 1, 3, 3),
        padding=1,
    ),
    comparison(
        "first-16x16",
        "bfloat16, 16 × 16, stride 16, 3 → 768 channels of 224 × 224",
        (128, 3, 224, 224),
        (768, 3, 16, 16),
        stride=16,
    ),
    comparison(
        "narrow-groups",
        "bfloat16, 3 × 3, 32 groups of 8 → 8 channels of 28 × 28",
        (128, 256, 28, 28),
        (256, 8, 3, 3),
        padding=1,
        groups=32,
        rungs=("halo", "implicit_gemm", "narrow_groups"),
        beside_copy=True,
    ),
    comparison(
        "groups-of-32",
        "bfloat16, 3 × 3, 32 groups of 32 → 32 channels of 14 × 14",
        (128, 1024, 14, 14),
        (1024, 32, 3, 3),
        padding=1,
        groups=32,
        rungs=("implicit_gemm", "auto"),
        beside_copy=True,
    ),
)
