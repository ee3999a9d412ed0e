"""The table of layer cases. It drives the contract test, and the comparison with real Keras."""

from dataclasses import dataclass, field

import numpy as np

BATCH = 4
VECTOR, SEQUENCE, IMAGE, VOLUME = (5,), (6, 4), (7, 8, 4), (4, 3, 5, 2)
VOCABULARY = 9


@dataclass
class Case:
    """`layer` is a class's name. An argument that is a Case or a list of them stands for layers."""

    layer: str
    arguments: dict
    inputs: list  # the shapes of one sample
    outputs: list
    call: dict = field(default_factory=dict)
    masked: bool = False  # some steps of each input are padding
    indices: bool = False
    random: bool = False  # in training, so real Keras computes something else
    estimated: bool = False  # its gradient is by design not that of its outputs
    spread: bool = False  # its inputs are arguments of their own, not one list
    states: bool = False  # its inputs after the first are the initial state

    def __str__(self):
        def shown(value):
            if isinstance(value, list):
                return f"[{','.join(map(shown, value))}]"
            return getattr(value, "__name__", None) or str(value)

        settings = {**self.arguments, **self.call, **({"masked": True} if self.masked else {})}
        listed = ",".join(f"{name}={shown(value)}" for name, value in settings.items())
        return f"{self.layer}({listed})".replace(" ", "")

    def make(self, keras):
        def made(value):
            if isinstance(value, list):
                return [made(item) for item in value]
            return value.make(keras) if isinstance(value, Case) else value

        arguments = {name: made(value) for name, value in self.arguments.items()}
        return getattr(keras.layers, self.layer)(**arguments)

    def connect(self, keras):
        """Symbolic inputs, and the layer's outputs. A Dense in front learns from its gradient."""
        dtype = "int32" if self.indices else "float32"
        inputs = tensors = [keras.Input(shape, dtype=dtype) for shape in self.inputs]
        if not self.indices:
            tensors = [keras.layers.Dense(x.shape[-1], use_bias=False)(x) for x in tensors]
        if self.masked and not self.indices:
            tensors = [keras.layers.Masking()(x) if x.ndim > 2 else x for x in tensors]
        layer = self.make(keras)
        if self.states:
            # Keras loses the mask beside an initial state, unless it is passed by hand.
            mask = keras.ops.any(keras.ops.not_equal(inputs[0], 0), -1) if self.masked else None
            outputs = layer(tensors[0], initial_state=tensors[1:], mask=mask)
        elif self.spread or len(tensors) == 1:
            outputs = layer(*tensors, **self.call)
        else:
            outputs = layer(tensors, **self.call)
        return inputs, list(outputs) if isinstance(outputs, list | tuple) else [outputs]

    def data(self, random):
        arrays = []
        for shape in self.inputs:
            if self.indices:
                arrays.append(random.integers(0, VOCABULARY, (BATCH, *shape)).astype("int32"))
                continue
            x = random.normal(size=(BATCH, *shape)).astype("float32")
            if self.masked and len(shape) > 1:
                # Padding at the end, at the start and in the middle, and another for each input.
                x[0, -2 - len(arrays) :] = x[1, : 1 + len(arrays)] = x[2, 1] = 0
            arrays.append(x)
        return arrays


def case(layer, /, inputs=(), outputs=None, **arguments):
    """Without `outputs`, the result has the shape of the first input."""
    inputs = inputs if isinstance(inputs, list) else [inputs]
    outputs = inputs[0] if outputs is None else outputs
    flags = "call", "masked", "indices", "random", "estimated", "spread", "states"
    options = {name: arguments.pop(name) for name in flags if name in arguments}
    return Case(
        layer, arguments, inputs, outputs if isinstance(outputs, list) else [outputs], **options
    )


def perturb(model, random):
    """So that no bias is 0, and no scale is 1."""
    for weight in model.weights:
        if weight.dtype == "float32":
            weight.assign(np.asarray(weight) + random.uniform(-0.2, 0.2, weight.shape))


def scaled_square(x, by):
    return x * x * by


def attention(outputs, inputs=(SEQUENCE, (5, 3)), **arguments):
    arguments = dict(num_heads=2, key_dim=3) | arguments
    return case("MultiHeadAttention", list(inputs), outputs, spread=True, **arguments)


TWO, THREE = [SEQUENCE] * 2, [SEQUENCE] * 3
SCORES = dict(return_attention_scores=True)
CAUSAL = dict(use_causal_mask=True)
EVERYTHING = dict(return_sequences=True, return_state=True)
STATE = (3,)
FIRST = dict(data_format="channels_first")

FAMILIES = {
    "core": [
        case("Dense", VECTOR, (3,), units=3, activation="relu"),
        case("Dense", SEQUENCE, (6, 3), units=3, use_bias=False, activation="softmax"),
        case(
            "Dense",
            VECTOR,
            (3,),
            units=3,
            kernel_regularizer="l2",
            bias_regularizer="l1",
            activity_regularizer="l2",
            kernel_constraint="non_neg",
        ),
        case(
            "EinsumDense",
            SEQUENCE,
            (6, 2, 3),
            equation="abc,cde->abde",
            output_shape=(None, 2, 3),
            bias_axes="d",
            activation="tanh",
        ),
        case("EinsumDense", IMAGE, (7, 8, 2), equation="...x,xy->...y", output_shape=2),
        case(
            "EinsumDense",
            SEQUENCE,
            (6, 3),
            equation="abc,dbc->abd",
            output_shape=(6, 3),
            bias_axes="bd",
        ),
        case("Embedding", (6,), (6, 3), input_dim=VOCABULARY, output_dim=3, indices=True),
        case(
            "Embedding",
            (2, 3),
            (2, 3, 2),
            input_dim=VOCABULARY,
            output_dim=2,
            mask_zero=True,
            embeddings_regularizer="l2",
            indices=True,
        ),
        case("Masking", SEQUENCE, masked=True),
        case("Identity", VECTOR),
        case("Lambda", VECTOR, function=scaled_square, arguments=dict(by=0.5)),
        case("Activation", VECTOR, activation="gelu"),
        case("ReLU", VECTOR),
        case("ReLU", SEQUENCE, max_value=1.0, negative_slope=0.1),
        case("LeakyReLU", VECTOR),
        case("ELU", VECTOR, alpha=0.7),
        case("PReLU", VECTOR),
        case("PReLU", IMAGE, shared_axes=[1, 2]),
        case("Softmax", SEQUENCE, axis=1),
        case("Softmax", IMAGE, axis=[1, 3]),
        case("ActivityRegularization", VECTOR, l1=0.01, l2=0.02),
        case("Dropout", SEQUENCE, rate=0.3, random=True),
        case("Dropout", SEQUENCE, rate=0.3, noise_shape=(None, 1, 4), random=True),
        case("SpatialDropout1D", SEQUENCE, rate=0.3, random=True),
        case("SpatialDropout2D", IMAGE, rate=0.3, random=True),
        case("AlphaDropout", SEQUENCE, rate=0.3, random=True),
        case("GaussianNoise", SEQUENCE, stddev=0.3, random=True),
        case("GaussianDropout", SEQUENCE, rate=0.3, random=True),
    ],
    "convolution": [
        case("Conv1D", SEQUENCE, (2, 3), filters=3, kernel_size=3, strides=2),
        case(
            "Conv1D", SEQUENCE, (6, 3), filters=3, kernel_size=3, padding="causal", dilation_rate=2
        ),
        case("Conv1D", SEQUENCE, (3, 2), filters=2, kernel_size=2, padding="causal", strides=2),
        case("Conv2D", IMAGE, (5, 6, 3), filters=3, kernel_size=3, activation="relu"),
        case(
            "Conv2D",
            IMAGE,
            (4, 3, 5),
            filters=5,
            kernel_size=(2, 3),
            strides=(2, 3),
            padding="same",
        ),
        case(
            "Conv2D",
            IMAGE,
            (7, 8, 6),
            filters=6,
            kernel_size=2,
            groups=2,
            dilation_rate=(3, 2),
            padding="SAME",
            use_bias=False,
        ),
        case("Conv1DTranspose", SEQUENCE, (18, 2), filters=2, kernel_size=2, strides=3),
        case("Conv2DTranspose", IMAGE, (15, 18, 2), filters=2, kernel_size=(3, 4), strides=2),
        case(
            "Conv2DTranspose",
            IMAGE,
            (14, 24, 2),
            filters=2,
            kernel_size=(3, 2),
            strides=(2, 3),
            padding="same",
        ),
        case(
            "Conv2DTranspose",
            IMAGE,
            (14, 23, 2),
            filters=2,
            kernel_size=(3, 4),
            strides=(2, 3),
            padding="same",
            output_padding=(1, 2),
        ),
        case(
            "Conv2DTranspose",
            IMAGE,
            (16, 17, 2),
            filters=2,
            kernel_size=3,
            strides=2,
            output_padding=(1, 0),
        ),
        case(
            "Conv2DTranspose",
            IMAGE,
            (7, 8, 2),
            filters=2,
            kernel_size=2,
            dilation_rate=3,
            padding="same",
        ),
        case("DepthwiseConv1D", SEQUENCE, (4, 4), kernel_size=3),
        case(
            "DepthwiseConv2D",
            IMAGE,
            (4, 4, 8),
            kernel_size=3,
            strides=2,
            padding="same",
            depth_multiplier=2,
        ),
        case("SeparableConv1D", SEQUENCE, (2, 3), filters=3, kernel_size=3, dilation_rate=2),
        case(
            "SeparableConv2D",
            IMAGE,
            (5, 6, 3),
            filters=3,
            kernel_size=3,
            depth_multiplier=2,
            activation="tanh",
        ),
        case("MaxPooling1D", SEQUENCE, (3, 4)),
        case("MaxPooling2D", IMAGE, (3, 4, 4)),
        case("MaxPooling2D", IMAGE, (4, 4, 4), pool_size=3, strides=2, padding="same"),
        case("AveragePooling1D", SEQUENCE, (6, 4), pool_size=4, strides=1, padding="same"),
        case("AveragePooling2D", IMAGE, (4, 3, 4), pool_size=(2, 3), padding="same"),
        case("GlobalMaxPooling1D", SEQUENCE, (1, 4), keepdims=True),
        case("GlobalMaxPooling2D", IMAGE, (4,)),
        case("GlobalAveragePooling1D", SEQUENCE, (4,)),
        case("GlobalAveragePooling1D", SEQUENCE, (1, 4), keepdims=True, masked=True),
        case("GlobalAveragePooling2D", IMAGE, (4,)),
    ],
    "volumes, sound and the channels first": [
        case(
            "Conv3D",
            VOLUME,
            (2, 3, 5, 4),
            filters=4,
            kernel_size=2,
            strides=(2, 1, 1),
            padding="same",
            groups=2,
        ),
        case(
            "Conv3DTranspose", VOLUME, (2, 7, 11, 5), filters=2, kernel_size=3, strides=2, **FIRST
        ),
        case("MaxPooling3D", VOLUME, (2, 2, 3, 2), padding="same"),
        case("AveragePooling3D", VOLUME, (4, 2, 3, 1), pool_size=2, padding="same", **FIRST),
        case("GlobalMaxPooling3D", VOLUME, (4, 1, 1, 1), keepdims=True, **FIRST),
        case("GlobalAveragePooling3D", VOLUME, (2,)),
        case("AdaptiveMaxPooling1D", SEQUENCE, (4, 4), output_size=4),
        case("AdaptiveAveragePooling1D", SEQUENCE, (6, 3), output_size=3, **FIRST),
        case("AdaptiveMaxPooling2D", IMAGE, (7, 4, 2), output_size=(4, 2), **FIRST),
        case("AdaptiveAveragePooling2D", IMAGE, (3, 3, 4), output_size=3),
        case("AdaptiveMaxPooling3D", VOLUME, (2, 2, 2, 2), output_size=2),
        case("AdaptiveAveragePooling3D", VOLUME, (2, 1, 5, 2), output_size=(2, 1, 5)),
        case("ZeroPadding3D", VOLUME, (4, 4, 7, 2), padding=((1, 0), (1, 1), (0, 0)), **FIRST),
        case("Cropping3D", VOLUME, (2, 1, 3, 2)),
        case("UpSampling3D", VOLUME, (8, 9, 10, 2), size=(2, 3, 2)),
        case("SpatialDropout3D", VOLUME, rate=0.3, random=True),
        case(
            "ConvLSTM1D",
            (3, 2, 5),
            [(3, 2, 2), (2, 2), (2, 2)],
            filters=2,
            kernel_size=3,
            strides=2,
            **FIRST,
            **EVERYTHING,
        ),
        case(
            "ConvLSTM2D",
            VOLUME,
            (3, 5, 2),
            filters=2,
            kernel_size=2,
            padding="same",
            go_backwards=True,
        ),
        case("ConvLSTM3D", (2, 3, 2, 2, 2), (2, 1, 1, 2), filters=2, kernel_size=2),
        case(
            "MelSpectrogram",
            (24,),
            (3, 5),
            fft_length=16,
            sequence_stride=6,
            num_mel_bins=3,
            power_to_db=False,
        ),
        case("STFTSpectrogram", (12, 2), (3, 10), mode="psd", frame_length=6),
        case("TernaryDense", VECTOR, (3,), units=3, estimated=True),
        case(
            "ReversibleEmbedding",
            VECTOR,
            (9,),
            input_dim=9,
            output_dim=5,
            logit_soft_cap=0.5,
            call=dict(reverse=True),
        ),
        case(
            "SpectralNormalization",
            VECTOR,
            (3,),
            layer=case("Dense", units=3),
            random=True,
            estimated=True,
        ),
    ],
    "normalization": [
        case("BatchNormalization", IMAGE),
        case("BatchNormalization", VECTOR, center=False, scale=False, momentum=0.5),
        case("BatchNormalization", IMAGE, axis=1, epsilon=0.1),
        case("BatchNormalization", SEQUENCE, masked=True, momentum=0.5),
        case("BatchNormalization", SEQUENCE, trainable=False),
        case(
            "BatchNormalization",
            SEQUENCE,
            renorm=True,
            renorm_clipping=dict(rmax=1.05, dmax=0.1),
            renorm_momentum=0.5,
            estimated=True,
        ),
        case("LayerNormalization", SEQUENCE, rms_scaling=True),
        case("LayerNormalization", SEQUENCE),
        case("LayerNormalization", IMAGE, axis=[1, 3], center=False),
        case("GroupNormalization", IMAGE, groups=2),
        case("GroupNormalization", SEQUENCE, groups=-1, scale=False),
        case("GroupNormalization", SEQUENCE, groups=3, axis=1),
        case("RMSNormalization", SEQUENCE),
        case("RMSNormalization", IMAGE, axis=[2, 3], epsilon=0.1),
        case("UnitNormalization", SEQUENCE),
        case("Normalization", SEQUENCE),
        case("Normalization", SEQUENCE, axis=1, mean=[0, 1, 2, 3, 4, 5], variance=[1, 2, 3] * 2),
        case("Normalization", VECTOR, axis=None, mean=1.0, variance=4.0, invert=True),
        case("Rescaling", IMAGE, scale=[0.5, 1, 2, -1], offset=-1),
    ],
    "merging and reshaping": [
        case("Add", THREE),
        case("Add", [SEQUENCE, (4,)]),
        case("Subtract", TWO),
        case("Average", THREE),
        case("Multiply", [SEQUENCE, (6, 1)]),
        case("Multiply", TWO, masked=True),
        case("Maximum", THREE),
        case("Minimum", TWO, masked=True),
        case("Concatenate", [SEQUENCE, (6, 1)], (6, 5)),
        case("Concatenate", [SEQUENCE, (5, 4)], (11, 4), axis=1, masked=True),
        case("Dot", [VECTOR, VECTOR], (1,), axes=-1, normalize=True),
        case("Dot", [SEQUENCE, (4, 3)], (6, 3), axes=(2, 1)),
        case("Dot", [IMAGE, (8,)], (7, 4), axes=(2, 1)),
        case("Flatten", IMAGE, (224,)),
        case("Reshape", SEQUENCE, (2, 4, 3), target_shape=(2, -1, 3)),
        case("Permute", IMAGE, (4, 7, 8), dims=(3, 1, 2)),
        case("RepeatVector", VECTOR, (3, 5), n=3),
        case("ZeroPadding1D", SEQUENCE, (9, 4), padding=(1, 2)),
        case("ZeroPadding2D", IMAGE, (9, 10, 4)),
        case("ZeroPadding2D", IMAGE, (8, 13, 4), padding=((0, 1), (2, 3))),
        case("Cropping1D", SEQUENCE, (4, 4), cropping=(2, 0)),
        case("Cropping2D", IMAGE, (5, 4, 4), cropping=(1, 2)),
        case("UpSampling1D", SEQUENCE, (18, 4), size=3),
        case("UpSampling2D", IMAGE, (14, 24, 4), size=(2, 3)),
        case("UpSampling2D", IMAGE, (14, 16, 4), interpolation="bilinear"),
    ],
    "recurrent": [
        case("SimpleRNN", SEQUENCE, STATE, units=3),
        case(
            "SimpleRNN",
            SEQUENCE,
            (6, 3),
            units=3,
            return_sequences=True,
            go_backwards=True,
            use_bias=False,
            masked=True,
        ),
        case("LSTM", SEQUENCE, STATE, units=3, recurrent_regularizer="l2"),
        case(
            "LSTM",
            [SEQUENCE, STATE, STATE],
            [(6, 3), STATE, STATE],
            units=3,
            states=True,
            masked=True,
            **EVERYTHING,
        ),
        case(
            "LSTM",
            (3, 4),
            (3, 3),
            units=3,
            activation="softsign",
            recurrent_activation="hard_sigmoid",
            go_backwards=True,
            unroll=True,
            return_sequences=True,
        ),
        case("LSTM", SEQUENCE, STATE, units=3, dropout=0.3, recurrent_dropout=0.3, random=True),
        case("GRU", [SEQUENCE, STATE], [(6, 3), STATE], units=3, states=True, **EVERYTHING),
        case("GRU", SEQUENCE, STATE, units=3, reset_after=False, masked=True, go_backwards=True),
        case("GRU", SEQUENCE, STATE, units=3, dropout=0.3, recurrent_dropout=0.3, random=True),
        case(
            "RNN",
            SEQUENCE,
            STATE,
            cell=case("GRUCell", units=3, use_bias=False),
            masked=True,
            zero_output_for_mask=True,
        ),
        case(
            "RNN",
            SEQUENCE,
            (6, 2),
            cell=case(
                "StackedRNNCells", cells=[case("SimpleRNNCell", units=3), case("LSTMCell", units=2)]
            ),
            return_sequences=True,
        ),
        case(
            "Bidirectional",
            SEQUENCE,
            (6, 6),
            layer=case("LSTM", units=3, return_sequences=True),
            masked=True,
        ),
        case(
            "Bidirectional",
            [SEQUENCE, STATE, STATE],
            [STATE] * 3,
            layer=case("GRU", units=3, return_state=True),
            merge_mode="ave",
            states=True,
        ),
        case(
            "Bidirectional",
            SEQUENCE,
            [STATE, (2,)],
            layer=case("SimpleRNN", units=3),
            backward_layer=case("SimpleRNN", units=2, go_backwards=True),
            merge_mode=None,
        ),
        case("TimeDistributed", SEQUENCE, (6, 2), layer=case("Dense", units=2)),
        case(
            "TimeDistributed",
            (2, *IMAGE),
            (2, 5, 6, 2),
            layer=case("Conv2D", filters=2, kernel_size=3),
        ),
    ],
    "attention": [
        attention(SEQUENCE),
        attention(
            [(6, 2, 5), (2, 6, 5)],
            [SEQUENCE, (5, 3), (5, 2)],
            value_dim=2,
            output_shape=(2, 5),
            call=SCORES,
        ),
        attention(SEQUENCE, TWO, use_bias=False, kernel_regularizer="l2", call=CAUSAL),
        attention([SEQUENCE, (2, 6, 6)], TWO, masked=True, call=CAUSAL | SCORES),
        attention(SEQUENCE, masked=True),
        attention([(2, 3, 4), (2, 2, 3, 3, 2)], [(2, 3, 4), (3, 2, 4)], call=SCORES),
        attention([(2, 3, 4), (3, 2, 2, 5)], [(2, 3, 4), (5, 3, 4)], attention_axes=1, call=SCORES),
        attention(SEQUENCE, dropout=0.3, random=True),
        case(
            "Attention",
            [SEQUENCE, (5, 4)],
            [SEQUENCE, (6, 5)],
            use_scale=True,
            masked=True,
            call=SCORES,
        ),
        case("Attention", [SEQUENCE, (6, 2), SEQUENCE], (6, 2), score_mode="concat", call=CAUSAL),
        case(
            "GroupedQueryAttention",
            [SEQUENCE, (5, 4)],
            spread=True,
            head_dim=3,
            num_query_heads=4,
            num_key_value_heads=2,
            masked=True,
        ),
        case(
            "GroupedQueryAttention",
            TWO,
            spread=True,
            head_dim=8,
            num_query_heads=2,
            num_key_value_heads=1,
            sliding_window=3,
            use_gate=True,
            call=CAUSAL,
        ),
        attention(SEQUENCE, sliding_window=2, use_gate=True),
        case("Attention", TWO, dropout=0.3, random=True),
        case("AdditiveAttention", [SEQUENCE, (5, 4)], masked=True),
    ],
    "images": [
        case("Resizing", IMAGE, (10, 5, 4), height=10, width=5),
        case("Resizing", IMAGE, (3, 11, 4), height=3, width=11, interpolation="nearest"),
        case(
            "Resizing", IMAGE, (9, 3, 4), height=9, width=3, interpolation="bicubic", antialias=True
        ),
        case(
            "Resizing",
            IMAGE,
            (4, 9, 4),
            height=4,
            width=9,
            interpolation="lanczos3",
            crop_to_aspect_ratio=True,
        ),
        case(
            "Resizing",
            IMAGE,
            (9, 5, 4),
            height=9,
            width=5,
            pad_to_aspect_ratio=True,
            fill_value=2.0,
        ),
        case("CenterCrop", IMAGE, (4, 5, 4), height=4, width=5),
        case("CenterCrop", IMAGE, (10, 5, 4), height=10, width=5),
        case("RandomCrop", IMAGE, (4, 5, 4), height=4, width=5, random=True),
        case("RandomFlip", IMAGE, random=True),
        # A range of one value leaves nothing to chance, so Keras computes the same.
        case("RandomTranslation", IMAGE, height_factor=(0.3, 0.3), width_factor=(-0.2, -0.2)),
        case(
            "RandomTranslation",
            IMAGE,
            height_factor=(-0.9, -0.9),
            width_factor=(0.4, 0.4),
            fill_mode="wrap",
            interpolation="nearest",
        ),
        case("RandomRotation", IMAGE, factor=(0.1, 0.1), fill_mode="constant", fill_value=2.0),
        case("RandomRotation", IMAGE, factor=0.2, random=True),
        case("RandomZoom", IMAGE, height_factor=(0.4, 0.4), fill_mode="nearest"),
        case("RandomZoom", IMAGE, height_factor=(-0.3, -0.3), width_factor=(0.6, 0.6)),
        case("RandomBrightness", IMAGE, factor=(0.1, 0.1), value_range=(-2, 2)),
        case("RandomContrast", IMAGE, factor=0.5, value_range=(-2, 2), random=True),
    ],
}
CASES = [each for family in FAMILIES.values() for each in family]
