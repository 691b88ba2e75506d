"""VIEW's training step in PyTorch and Keras: the same sizes, Adam, a hinge and the projection."""

import os

import numpy as np

WORDS, SIZE, UNITS, MLP = 8000, 200, 300, (250, 200, 185)
BATCH = 128
BLOCKS = (3, 91, 91)


def torch_step(in_bfloat16=False, device="cpu"):
    import torch
    from torch import nn

    embedding, lstm = nn.Embedding(WORDS, SIZE, padding_idx=0), nn.LSTM(SIZE, UNITS)
    layers = [nn.Linear(*sizes) for sizes in zip((UNITS, *MLP), MLP, strict=False)]
    mlp = nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])
    model = nn.ModuleList([embedding, lstm, mlp]).to(device)
    adam = torch.optim.Adam(model.parameters(), 2e-3, fused=True)
    torch.set_flush_denormal(True)

    def step(tokens, labels):
        tokens, labels = torch.as_tensor(tokens).long(), torch.as_tensor(labels).long()
        with torch.autocast(device, torch.bfloat16, enabled=in_bfloat16):
            outputs = mlp(lstm(embedding(tokens.T))[0][-1]).float()
        loss = sum(
            (
                nn.functional.multi_margin_loss(block, label.clamp(0), reduction="none")
                * (label >= 0)
            ).mean()
            for block, label in zip(outputs.split(BLOCKS, 1), labels.T, strict=True)
        )
        adam.zero_grad()
        loss.backward()
        adam.step()
        for layer in layers:
            layer.weight.data.renorm_(2, 0, 1)

    return step


def keras_step():
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import keras

    def dense(units, activation=None):
        return keras.layers.Dense(units, activation, kernel_constraint=keras.constraints.MaxNorm(1))

    model = keras.Sequential(
        [
            keras.layers.Embedding(WORDS, SIZE),
            keras.layers.LSTM(UNITS),
            dense(MLP[0], "tanh"),
            dense(MLP[1], "tanh"),
            dense(MLP[2]),
        ]
    )
    model.compile(keras.optimizers.Adam(2e-3), "categorical_hinge")

    def step(tokens, labels):
        blocks = zip(labels.T, BLOCKS, strict=True)
        targets = np.hstack([label[:, None] == np.arange(size) for label, size in blocks])
        model.train_on_batch(tokens, targets.astype(np.float32))

    return step
