"""Reference implementations of A-SRN_bck's online training, in NumPy and PyTorch.

All use float32, an explicit backward pass, ring buffers, concatenated matrices, and one in-place
BLAS update of each matrix per word. PyTorch's autograd would be slower.
"""

import time

import numpy as np
from scipy.linalg.blas import sgemm
from scipy.special import expit

WINDOW_SIZE = 3


def train_numpy(weights, stream, learning_rate):
    """Trains one network.

    Args:
      weights: `asrn.Weights` of NumPy arrays.
      stream: `asrn.Stream` of NumPy arrays.
      learning_rate: The step size.

    Returns:
      The final backward matrix.
    """

    def add_products(matrix, inputs, deltas):
        sgemm(1.0, deltas.T, inputs.T, 1.0, matrix.T, trans_b=True, overwrite_c=True)

    return _train(np, np.array, np.dot, expit, add_products, weights, stream, learning_rate)


def train_torch(weights, stream, learning_rate):
    """Trains one network on the CPU.

    Args:
      weights: `asrn.Weights` of NumPy arrays.
      stream: `asrn.Stream` of NumPy arrays.
      learning_rate: The step size.

    Returns:
      The final backward matrix.
    """
    import torch

    def add_products(matrix, inputs, deltas):
        matrix.addmm_(inputs.T, deltas)

    functions = torch.tensor, torch.matmul, torch.sigmoid, add_products
    with torch.inference_mode():
        return _train(torch, *functions, weights, stream, learning_rate)


def _train(xp, array, dot, sigmoid, add_products, weights, stream, learning_rate):
    scene_size, hidden_size = weights.scene.shape
    word_rows = list(array(weights.word))
    input_matrix = array(np.concatenate([weights.scene, weights.context]))
    output_matrix, backward = array(weights.output), array(weights.backward)
    scene_matrix, context_matrix = input_matrix[:scene_size], input_matrix[scene_size:]
    scenes, targets = array(stream.scenes), array(stream.targets)

    def make_ring_buffer(size):
        rows = array(np.zeros((WINDOW_SIZE, size), np.float32))
        return rows, list(rows)

    inputs, input_rows = make_ring_buffer(scene_size + hidden_size)
    contexts, context_rows = make_ring_buffer(hidden_size)
    deltas, delta_rows = make_ring_buffer(hidden_size)
    gate_deltas, gate_delta_rows = make_ring_buffer(scene_size)
    hidden = slope = context_rows[0] * 0
    words, gate_slopes, slopes = [0] * WINDOW_SIZE, [None] * WINDOW_SIZE, [slope] * WINDOW_SIZE
    gate = None
    steps = zip(*(column.tolist() for column in stream[:3]), strict=True)
    for step, (word, is_first, sentence_index) in enumerate(steps):
        head = step % WINDOW_SIZE
        attended = scenes[sentence_index] if is_first else scenes[sentence_index] * gate
        gate_slopes[head] = None if is_first else attended * (1 - gate)
        words[head], slopes[head], context_rows[head][:] = word, slope, hidden
        xp.concatenate((attended, hidden), out=input_rows[head])
        hidden = sigmoid(word_rows[word] + dot(input_rows[head], input_matrix))
        output, gate = sigmoid(dot(hidden, output_matrix)), sigmoid(dot(hidden, backward))
        slope = hidden * (1 - hidden)

        residual = targets[sentence_index] - output
        output_delta = residual * output * (learning_rate - learning_rate * output)
        incoming, incoming_slope = dot(output_matrix, output_delta), slope
        for age in range(WINDOW_SIZE):
            row = (head - age) % WINDOW_SIZE
            delta = xp.multiply(incoming, incoming_slope, out=delta_rows[row])
            word_rows[words[row]] += delta
            incoming_slope, is_oldest = slopes[row], age == WINDOW_SIZE - 1
            if gate_slopes[row] is None:
                gate_delta_rows[row][:] = 0
                incoming = None if is_oldest else dot(context_matrix, delta)
            elif is_oldest:
                xp.multiply(dot(scene_matrix, delta), gate_slopes[row], out=gate_delta_rows[row])
            else:
                input_delta = dot(input_matrix, delta)
                xp.multiply(input_delta[:scene_size], gate_slopes[row], out=gate_delta_rows[row])
                incoming = input_delta[scene_size:] + dot(backward, gate_delta_rows[row])
        add_products(input_matrix, inputs, deltas)
        add_products(backward, contexts, gate_deltas)
        add_products(output_matrix, hidden[None], output_delta[None])
    return np.asarray(backward)


def train_torch_batched(weights, stream, learning_rate, device):
    """Trains a batch of networks. On a GPU, it replays a CUDA graph of `WINDOW_SIZE` words.

    Args:
      weights: `asrn.Weights` of NumPy arrays, with a leading axis of seeds.
      stream: `asrn.Stream` of NumPy arrays. Each array may have a leading axis of seeds.
      learning_rate: The step size.
      device: "cpu" or "cuda".

    Returns:
      The final backward matrices, and the training time in seconds, without graph capture.
    """
    import torch

    with torch.inference_mode():
        train_words, backward = _build_batched_trainer(
            torch, weights, stream, learning_rate, device
        )
        cycle_count, remainder = divmod(stream.words.shape[-1], WINDOW_SIZE)
        train_cycle, synchronize = train_words, torch.cpu.synchronize
        if device == "cuda":
            # A separate trainer initialises cuBLAS. Capturing a graph does not execute it.
            _build_batched_trainer(torch, weights, stream, learning_rate, device)[0]()
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                train_words()
            train_cycle, synchronize = graph.replay, torch.cuda.synchronize
        synchronize()
        start_time = time.perf_counter()
        for _ in range(cycle_count):
            train_cycle()
        train_words(remainder)
        synchronize()
        seconds = time.perf_counter() - start_time
        return backward.cpu().numpy(), seconds


def _build_batched_trainer(torch, weights, stream, learning_rate, device):
    """Returns a function that trains on the next words in place, and the backward matrices."""
    seed_count, scene_size, hidden_size = weights.scene.shape

    def to_tensor(array):
        return torch.tensor(np.ascontiguousarray(array), device=device)

    def make_buffer(*shape, dtype=torch.float32):
        return torch.zeros((seed_count, *shape), dtype=dtype, device=device)

    embedding, output_matrix, backward = map(
        to_tensor, (weights.word, weights.output, weights.backward)
    )
    input_matrix = to_tensor(np.concatenate([weights.scene, weights.context], axis=1))
    columns = torch.stack([to_tensor(x).long().expand(seed_count, -1) for x in stream[:3]])
    scenes, targets = (to_tensor(x).expand(seed_count, -1, -1) for x in stream[3:])
    seeds, step = torch.arange(seed_count, device=device), to_tensor([0])
    hidden, gate = make_buffer(1, hidden_size), make_buffer(1, scene_size)
    inputs = make_buffer(WINDOW_SIZE, scene_size + hidden_size)
    deltas, words = (
        make_buffer(WINDOW_SIZE, hidden_size),
        make_buffer(WINDOW_SIZE, dtype=torch.long),
    )
    gate_slopes, gate_deltas = (make_buffer(WINDOW_SIZE, scene_size) for _ in range(2))
    contexts, apply_slope = inputs[..., scene_size:], torch.ops.aten.sigmoid_backward

    def train_word(head):
        word, is_first, sentence_index = columns.index_select(2, step)[..., 0]
        step.add_(1)
        factors = torch.where(is_first[:, None].bool(), 1, gate[:, 0])
        attended = scenes[seeds, sentence_index] * factors
        words[:, head], gate_slopes[:, head] = word, attended * (1 - factors)
        inputs[:, head] = torch.cat([attended, hidden[:, 0]], dim=1)
        net_input = torch.baddbmm(embedding[seeds, word, None], inputs[:, head, None], input_matrix)
        torch.sigmoid(net_input, out=hidden)
        torch.sigmoid(hidden @ backward, out=gate)
        output = torch.sigmoid(hidden @ output_matrix)

        residual = learning_rate * (targets[seeds, sentence_index, None] - output)
        output_delta = apply_slope(residual, output)
        incoming, activations = output_delta @ output_matrix.mT, hidden
        for age in range(WINDOW_SIZE):
            row, is_oldest = (head - age) % WINDOW_SIZE, age == WINDOW_SIZE - 1
            delta = apply_slope(incoming, activations)
            deltas[:, row] = delta[:, 0]
            input_delta = delta @ (input_matrix[:, :scene_size] if is_oldest else input_matrix).mT
            gate_delta = gate_deltas[:, row, None]
            torch.mul(input_delta[..., :scene_size], gate_slopes[:, row, None], out=gate_delta)
            if not is_oldest:
                incoming = torch.baddbmm(input_delta[..., scene_size:], gate_delta, backward.mT)
                activations = contexts[:, row, None]
        embedding.scatter_add_(1, words[..., None].expand_as(deltas), deltas)
        input_matrix.baddbmm_(inputs.mT, deltas)
        backward.baddbmm_(contexts.mT, gate_deltas)
        output_matrix.baddbmm_(hidden.mT, output_delta)

    def train_words(word_count=WINDOW_SIZE):
        for head in range(word_count):
            train_word(head)

    return train_words, backward


def measure_torch_batched(seed_count, device, word_count=1200):
    """Times `train_torch_batched` on random arrays of the default sizes.

    Args:
      seed_count: The batch size.
      device: "cpu" or "cuda".
      word_count: The length of each seed's stream.

    Returns:
      Words per second, summed over seeds.
    """
    from situated_jax.comprehension.asrn import Stream, Weights

    rng, shape = np.random.default_rng(0), (seed_count, word_count)
    matrix_shapes = (40, 150), (112, 150), (150, 150), (150, 112), (150, 112)
    weights = Weights(
        *(rng.random((seed_count, *x), np.float32) * 0.6 - 0.3 for x in matrix_shapes)
    )
    is_first = np.arange(word_count) % 3 == 0
    scenes, targets = rng.random((2, 7000, 112), np.float32)
    words, sentence_indices = rng.integers(40, size=shape), rng.integers(7000, size=shape)
    stream = Stream(words, is_first, sentence_indices, scenes, targets)
    return words.size / train_torch_batched(weights, stream, 0.01, device)[1]
