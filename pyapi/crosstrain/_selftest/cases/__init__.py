"""The table of cases. A new kernel gets its rows here, and its oracle in the tests."""

from crosstrain._selftest.cases import conv_pool, elementwise, gemm, moves, rows, sequences, updates

CASES = [
    case
    for module in (gemm, conv_pool, rows, sequences, elementwise, moves, updates)
    for case in module.CASES
]

_BY_NAME = {str(case): case for case in CASES}

# Every kernel at least once, with ragged sizes that cross a wave. First contact with a card waits
# for these.
QUICK_CASES = [
    _BY_NAME[name]
    for name in [
        "gemm-65x67x17",
        "gemm-nt_35x69x23",
        "gemm-deep_accumulate",
        "gemm-fused_adam",
        "conv-3x3_same_ragged_with_bias+relu",
        "conv_backward_data-3x3_stride_2",
        "conv_backward_weights-two_channels",
        "conv-depthwise",
        "conv_backward_weights-depthwise",
        "pool-max_3x3_overlapping",
        "pool_backward-max_3x3_overlapping",
        "batch_norm-50x67",
        "batch_norm_backward-50x67",
        "layer_norm-9x65",
        "layer_norm_backward-9x65",
        "softmax-9x65",
        "softmax_backward-9x65",
        "cross_entropy-33x10",
        "gemv-row",
        "attention-masked",
        "attention_backward-masked",
        "recurrent-lstm",
        "recurrent_backward-gru",
        "batch_norm-33x16_bfloat16",
        "layer_norm_backward-7x64_float16",
        *(
            f"{name}_{dtype}"
            for dtype in ("bfloat16", "float16")
            for name in [
                "gemm-nt_35x69x23",
                "gemm-tn_68x36x40",
                "conv-3x3_same",
                "attention_backward-masked",
            ]
        ),
        "conv_backward_weights-3x3_same_float16_float32",
        "attention-masked_float16",
        "recurrent-lstm_float16",
        "reduce-sum_3x333x1",
        "elementwise-longest_program",
        "elementwise-dropout",
        "elementwise-in_place",
        "elementwise-mixed_widths",
        "reduce-sum_int32_333",
        "sort-5x301",
        "gather-embedding",
        "scatter-stacked",
        "scatter_add-stacked",
        "load_batch-bytes",
        "store_batch-shuffled",
        "update-adam",
        "update_metrics-both",
    ]
]
