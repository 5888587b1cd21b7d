"""The values that the paper reports."""

MLPS_WITH_2D_6 = 0.877  # Figure 4

# Section 5: the share of two-dimensional clusters in which each relation between phases is concentrated.
CONCENTRATED = 0.9981  # A_sum and B_dif
OTHER_RELATIONS = {"A_dif": 0.0, "B_sum": 0.0003}

SECTION_5 = {
    "trace_rho": 0.9999,
    "crossings": 0.0031,
    "closure": 1.0,
    "trace_rho_null": 0.0667,
    "crossings_null": 25.4125,
}

TABLE_1 = {
    "MLP": {"coset_score": 0.993, "disjointness": 0.999},
    "transformer": {"coset_score": 0.974, "disjointness": 0.977},
}

TABLE_4 = {"coset_score": 0.9968, "disjointness": 0.9999, "r2": 0.9934, "r2_learned": 0.9934, "trace_rho": 0.9968}

# Tables 5 and 6 give R² for each model, each layer, and each of these bases.
BASES = ("rp", "srp", *(f"2D_{frequency}" for frequency in range(1, 9)))
TABLE_5 = {
    "MLP": [(0.9999, 0.9999, 0.9995, 0.9999, 0.9999, 0.9999, 0.9996, 0.9999, 0.9999, 0.9999)],
    "transformer": [(0.9998, 0.9998, 0.9964, 0.9962, 0.9993, 0.9967, 0.9966, 0.9994, 0.9969, 0.9962)],
}
TABLE_6 = {
    "MLP": [
        (0.9999, 0.9999, 0.9968, 0.9990, 0.9831, 0.9987, 0.9958, 0.9997, 0.9967, 0.9989),
        (0.9988, 0.9988, 0.9879, 0.9902, 0.9769, 0.9892, 0.9863, 0.9995, 0.9881, 0.9900),
    ],
    "transformer": [
        (0.9981, 0.9986, 0.9971, 0.9970, 0.9999, 0.9952, 0.9972, 0.9946, 0.9975, 0.9941),
        (0.9994, 0.9993, 0.9735, 0.9727, 0.9906, 0.9745, 0.9740, 0.9998, 0.9745, 0.9722),
    ],
    "transformer, no schedule": [
        (0.9849, 0.9812, 0.9719, 0.9673, 0.9662, 0.9673, 0.9736, 0.9814, 0.9735, 0.9705),
        (0.9096, 0.9084, 0.8642, 0.8611, 0.8638, 0.8696, 0.8707, 0.9203, 0.8677, 0.8699),
    ],
}

TABLE_7 = {"phases_vs_pairing": 0.9784, "phases_vs_matching": 0.9605, "pairing_vs_matching": 0.9479}

# R² by architecture and by the number of factors.
TABLE_8 = {
    "mlp": {3: 0.9997, 4: 0.9931, 5: 0.9987},
    "transformer": {3: 0.9998, 4: 0.9945, 5: 0.9985},
}
