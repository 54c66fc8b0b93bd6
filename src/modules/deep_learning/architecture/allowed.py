"""Everything that an architecture may name. Nothing listed here runs code, imports a module or opens a path."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _ranks(text: str, ranks: str = "123") -> frozenset[str]:
    return frozenset(f"{stem}{rank}D" for stem in text.split() for rank in ranks)


MODELS = _words("Sequential Functional Model")

CONVOLUTIONS = (
    _ranks("Conv ConvLSTM")
    | _ranks("DepthwiseConv SeparableConv LocallyConnected", "12")
    | {f"{name}Transpose" for name in _ranks("Conv")}
)
POOLING = _ranks(
    "AveragePooling MaxPooling GlobalAveragePooling GlobalMaxPooling AdaptiveAveragePooling AdaptiveMaxPooling"
)
MERGES = _words("Add Average Concatenate Dot Maximum Minimum Multiply Subtract")
RECURRENT = _words("GRU LSTM SimpleRNN CuDNNGRU CuDNNLSTM GRUCell LSTMCell SimpleRNNCell")
ACTIVATION_LAYERS = _words("Activation ELU LeakyReLU PReLU ReLU Softmax")
NOISE = _ranks("SpatialDropout") | _words("ActivityRegularization AlphaDropout Dropout GaussianDropout GaussianNoise")
RESHAPING = _ranks("Cropping UpSampling ZeroPadding") | _words("Flatten Identity Masking Permute RepeatVector Reshape")
IMAGE = _words("""
    AutoContrast CenterCrop Equalization RandomBrightness RandomColorDegeneration RandomColorJitter RandomContrast
    RandomCrop RandomErasing RandomFlip RandomGaussianBlur RandomGrayscale RandomHue RandomInvert RandomPerspective
    RandomPosterization RandomRotation RandomSaturation RandomSharpness RandomShear RandomTranslation RandomZoom
    Resizing Solarization
""")
NORMALIZING = _words("BatchNormalization GroupNormalization LayerNormalization RMSNormalization UnitNormalization")
OWN = _words(
    "InContextTransformer FoldAdditive FoldDense FoldEmbedding FoldHeads FoldInputs FoldMean FoldText "
    "EncoderLayers FoldVector MemberDense MemberInputs MemberOutputs"
)
LAYERS = (
    CONVOLUTIONS
    | POOLING
    | MERGES
    | RECURRENT
    | ACTIVATION_LAYERS
    | NOISE
    | RESHAPING
    | IMAGE
    | NORMALIZING
    | OWN
    | _words("""
        AdditiveAttention Attention Bidirectional CategoryEncoding Dense Discretization EinsumDense Embedding
        GroupQueryAttention MultiHeadAttention Normalization RNN Rescaling SpectralNormalization StackedRNNCells
        ThresholdedReLU TimeDistributed
    """)
)
LAYER_ALIASES = {
    "BatchNormalizationV1": "BatchNormalization",
    "BatchNormalizationV2": "BatchNormalization",
    "SyncBatchNormalization": "BatchNormalization",
    "GroupedQueryAttention": "GroupQueryAttention",
}

# Keras 3 operations, by the module of `keras.src` that defines them.
OPS = {
    "ops.numpy": _words("""
        Absolute Add All Any Argmax Argmin BroadcastTo Ceil Clip Concatenate Cos Cumsum Divide DivideNoNan Dot Einsum
        Equal Exp ExpandDims Expm1 Flip Floor FloorDivide GetItem Greater GreaterEqual Hstack Isfinite Isnan Less
        LessEqual Log Log10 Log1p Log2 LogicalAnd LogicalNot LogicalOr LogicalXor Matmul Max Maximum Mean Min Minimum
        Mod Moveaxis Multiply NanToNum Negative NotEqual OnesLike Pad Power Prod Reciprocal Repeat Reshape Roll Round
        Sign Sin Split Sqrt Square Squeeze Stack Std Subtract Sum Swapaxes Take Tan Tanh Tensordot Tile Transpose Tril
        Triu TrueDivide Var Where ZerosLike
    """),
    "ops.nn": _words("""
        Celu Elu Gelu Glu HardSigmoid HardSilu HardTanh LeakyRelu LogSigmoid LogSoftmax Normalize OneHot Relu Relu6
        Selu Sigmoid Silu Softmax Softplus Softsign
    """),
    "ops.math": _words("Erf Logsumexp Rsqrt"),
    "ops.linalg": _words("Norm"),
    "ops.core": _words("Cast ConvertToTensor StopGradient Unstack"),
    "activations.activations": _words("Mish ReLU"),
}

# What a Keras 2 `TFOpLambda` may call, as paths below `tensorflow`.
TENSORFLOW_FUNCTIONS = (
    _words("""
        __operators__.add __operators__.eq __operators__.getitem __operators__.ne cast clip_by_value
        compat.v1.squeeze compat.v1.transpose concat convert_to_tensor expand_dims identity linalg.matmul one_hot pad
        reshape split squeeze stack stop_gradient tile transpose unstack where
    """)
    | {f"nn.{name}" for name in _words("elu gelu leaky_relu log_softmax relu relu6 selu silu softmax softsign")}
    | {
        f"math.{name}"
        for name in _words("""
            abs add cos divide erf exp greater greater_equal l2_normalize less less_equal log log1p maximum minimum
            multiply negative pow reduce_max reduce_mean reduce_min reduce_prod reduce_std reduce_sum reduce_variance
            rsqrt sigmoid sign sin softplus sqrt square squared_difference subtract tanh truediv
        """)
    }
)
# What a `TensorFlowOpLayer`, its forerunner, may hold: graph operations with their arguments in the same order.
GRAPH_OPS = {
    "Abs": "math.abs",
    "Add": "math.add",
    "AddV2": "math.add",
    "Exp": "math.exp",
    "ExpandDims": "expand_dims",
    "Log": "math.log",
    "Maximum": "math.maximum",
    "Minimum": "math.minimum",
    "Mul": "math.multiply",
    "Neg": "math.negative",
    "Pow": "math.pow",
    "RealDiv": "math.truediv",
    "Relu": "nn.relu",
    "Reshape": "reshape",
    "Sigmoid": "math.sigmoid",
    "Softmax": "nn.softmax",
    "Sqrt": "math.sqrt",
    "Square": "math.square",
    "Sub": "math.subtract",
    "Tanh": "math.tanh",
    "Transpose": "transpose",
}

ACTIVATIONS = _words("""
    celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh leaky_relu linear log_sigmoid
    log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus softsign sparse_plus sparse_sigmoid
    sparsemax squareplus tanh tanh_shrink
""")
ACTIVATION_ALIASES = {"swish": "silu", "hard_swish": "hard_silu", "softmax_v2": "softmax", "exp": "exponential"}

INITIALIZERS = _words("""
    Constant GlorotNormal GlorotUniform HeNormal HeUniform Identity LecunNormal LecunUniform Ones Orthogonal
    RandomNormal RandomUniform TruncatedNormal VarianceScaling Zeros
""")
REGULARIZERS = _words("L1 L1L2 L2 OrthogonalRegularizer")
CONSTRAINTS = _words("MaxNorm MinMaxNorm NonNeg UnitNorm")
INITIALIZER_ALIASES = {
    "IdentityInitializer": "Identity",
    "OrthogonalInitializer": "Orthogonal",
    "normal": "RandomNormal",
    "one": "Ones",
    "uniform": "RandomUniform",
    "zero": "Zeros",
}

POLICY_CLASSES = _words("DTypePolicy FloatDTypePolicy Policy PolicyV1")
POLICIES = _words("bfloat16 float16 float32 float64 mixed_bfloat16 mixed_float16")
DTYPES = _words("bfloat16 bool float16 float32 float64 int16 int32 int64 int8 uint16 uint32 uint8")
