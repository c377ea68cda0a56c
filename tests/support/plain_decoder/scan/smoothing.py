"""scan-frames.md: Smoothing."""

from .arithmetic import clip

LAST, SIDE = 0, 2


def read_smoothing(stream, near, count):
    weights, n, c = [clip(each, -1024, 1024) for each in stream.list(28)], len(count), count.tolist()
    last, side, following, under = near[:, LAST].tolist(), near[:, SIDE].tolist(), list(range(n)), list(range(n))
    for row in range(n):
        following[last[row]] = under[side[row]] = row

    def within(d, most):
        return d if abs(d) <= most else 0

    def steps(rows, link):
        found = {}
        for row in rows:
            other = link[row]
            if other != row and c[other] == c[row]:
                found[row] = found[other][0] + 1, found[other][1]
            else:
                found[row] = 1, within(c[other] - c[row], 1)
        return found

    backwards, forwards, fine = steps(range(n), last), steps(reversed(range(n)), following), []
    for row in range(n):
        (behind, before), (ahead, after) = backwards[row], forwards[row]
        others = last[row], following[row], side[row], under[row], last[last[row]], following[following[row]]
        d, length = [c[other] - c[row] for other in others], behind + ahead - 1
        taps = [(before + after) * (before == after), *(within(d[k], 1) + within(d[k + 1], 1) for k in (0, 2))]
        taps += [within(d[k] + d[k + 1], 2) for k in (0, 2, 4)]
        taps = [32 * (before * (2 * ahead - 1) + after * (2 * behind - 1)) // length, *(64 * tap for tap in taps)]
        own = weights[7 * (min(length.bit_length(), 4) - 1) :]
        fine.append(64 * min(c[row], 2**24) + clip(sum(tap * w for tap, w in zip(taps, own)) + 64 >> 7, -32, 32))
    return fine
