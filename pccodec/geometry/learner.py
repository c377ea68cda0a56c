import numpy as np
from pccodec.entropy.coder import normalise
from pccodec.entropy.tables import softmax_masses
from pccodec.models.exact import shifted


class Learner:
    def __init__(self, layer):
        self.layer = layer

    def code(self, coder, features, possible, truth):
        logits = shifted(self.layer(features), 5).cpu().numpy()
        return coder.symbols(normalise(softmax_masses(np.where(possible, logits, -(1 << 20)))), truth)
