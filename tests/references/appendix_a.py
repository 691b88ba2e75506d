"""Appendix A of Švantner et al. (2012), line by line, in float64 and the paper's orientation."""

import numpy as np


def apply_sigmoid(x):
    return 1 / (1 + np.exp(-x))


def compute_slope(activation):
    return activation * (1 - activation)


def apply_softmax(x):
    return np.exp(x) / np.exp(x).sum()


def train(model, W, stream, alpha, T=3, gamma=0.3, reset=False):
    """Trains online.

    Args:
      model: One of the paper's, or the custom gates "softmax" and "gain". The latter is
        sigmoid(W["gain"] * output), with a trainable gain for each unit.
      W: The initial matrices by name.
      stream: Tuples of (word, is_first, scene, target).
      alpha: The learning rate.
      T: The window size.
      gamma: The γ of asrn_plus.
      reset: Whether a first word has a zero context.

    Returns:
      The final weights, and the output at each word.
    """
    W = {name: np.array(matrix, float) for name, matrix in W.items()}
    X = "bck" if model == "asrn_bck" else "out"
    a = {"hid": {-1: np.zeros(len(W["hid"]))}, "out": {}, "bck": {}}
    l_in, s_in, s_gated, first = {}, {}, {}, {}
    for t, (word, first[t], s_in[t], target) in enumerate(stream):
        l_in[t] = np.eye(W["inL"].shape[1])[word]
        if model == "srn" or first[t]:
            s_gated[t] = s_in[t]
        elif model == "asrn_plus":
            s_gated[t] = gamma * s_in[t] + (1 - gamma) * s_in[t] * a["out"][t - 1]
        elif model == "softmax":  # not the paper's: a gate whose units compete
            s_gated[t] = s_in[t] * apply_softmax(5 * a["out"][t - 1])
        elif model == "gain":
            s_gated[t] = s_in[t] * apply_sigmoid(W["gain"] * a["out"][t - 1])
        else:
            s_gated[t] = s_in[t] * a[X][t - 1]
        context = a["hid"][t - 1] * (not (reset and first[t]))
        a["hid"][t] = apply_sigmoid(W["inL"] @ l_in[t] + W["inS"] @ s_gated[t] + W["hid"] @ context)
        for layer in {"out", X}:
            a[layer][t] = apply_sigmoid(W[layer] @ a["hid"][t])

        dW = {name: np.zeros_like(matrix) for name, matrix in W.items()}  # step 0
        f1 = (target - a["out"][t]) * compute_slope(a["out"][t])  # step 1
        dW["out"] += np.outer(f1, a["hid"][t])
        f1, f2 = W["out"].T @ f1, 0
        for s in range(min(T, t + 1)):
            f2 = (f1 + f2) * compute_slope(a["hid"][t - s])  # step 2
            dW["inL"] += np.outer(f2, l_in[t - s])
            dW["inS"] += np.outer(f2, s_gated[t - s])
            if reset and first[t - s]:
                break
            dW["hid"] += np.outer(f2, a["hid"][t - s - 1])
            f3, f2, f1 = f2, W["hid"].T @ f2, 0
            if model != "srn" and not first[t - s]:  # step 3
                f1 = (W["inS"].T @ f3) * s_in[t - s]
                if model == "softmax":
                    p = apply_softmax(5 * a[X][t - s - 1])
                    f1 = 5 * (np.diag(p) - np.outer(p, p)) @ f1
                if model == "gain":
                    f1 *= compute_slope(apply_sigmoid(W["gain"] * a[X][t - s - 1]))
                    dW["gain"] += f1 * a[X][t - s - 1]
                    f1 *= W["gain"]
                f1 *= compute_slope(a[X][t - s - 1])
                if model == "asrn_plus":
                    f1 *= 1 - gamma
                dW[X] += np.outer(f1, a["hid"][t - s - 1])
                f1 = W[X].T @ f1
        for name in W:  # step 4
            W[name] += alpha * dW[name]
    return W, np.array(list(a["out"].values()))
