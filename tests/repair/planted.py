"""Random kernels for which a layout without conflicts is known to exist, since they were made to suit one."""

from verify.hardware.banks import cost
from verify.hardware.targets import find_target

TARGETS = ["sm_70", "sm_90", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
TYPES = {"u8": 1, "f16": 2, "f32": 4}


def xor_of(columns, value):
    result = 0
    for bit, column in enumerate(columns):
        result ^= column * (value >> bit & 1)
    return result


def invertible(rng, bits):
    """The columns of a random invertible matrix over GF(2)."""
    columns = [1 << bit for bit in range(bits)]
    for _ in range(4 * bits * bits):
        a, b = rng.sample(range(bits), 2)
        columns[a] ^= columns[b]
    return columns


def hidden_layout(rng, rows, columns, vector):
    """Any linear map of whole vectors if the row's length is a power of two, and else a swizzle inside rows."""
    if columns.bit_count() == 1:
        matrix = invertible(rng, (rows * columns // vector).bit_length() - 1)
        return lambda r, c: xor_of(matrix, (r * columns + c) // vector) * vector + c % vector
    keys = [rng.randrange(0, columns & -columns, vector) for _ in range(rows.bit_length() - 1)]
    return lambda r, c: r * columns + (c ^ xor_of(keys, r))


def random_access(rng, warp_size, rows, columns, length):
    """Index expressions in which each bit of the lane moves the row, the column, or both."""
    row_moves = [1 << bit for bit in range(rows.bit_length() - 1)]
    column_moves = [length << bit for bit in range(((columns & -columns) // length).bit_length() - 1)]
    moves = [(r, 0) for r in row_moves] + [(0, c) for c in column_moves]
    moves = (rng.sample(moves, len(moves)) + [(0, 0)] * 6)[: warp_size.bit_length() - 1]
    moves = [(r or rng.choice(row_moves), c) if rng.random() < 0.1 else (r, c) for r, c in moves]
    text = [
        " ^ ".join(f"lane / {1 << bit} % 2 * {move[axis]}" for bit, move in enumerate(moves) if move[axis]) or "0"
        for axis in (0, 1)
    ]
    return text, [tuple(xor_of([move[axis] for move in moves], lane) for axis in (0, 1)) for lane in range(warp_size)]


def planted(rng, accesses=3):
    """The text of a spec whose one buffer has a layout with no conflict and no padding."""
    target, element = find_target(rng.choice(TARGETS)), rng.choice(list(TYPES))
    size, rows, columns = TYPES[element], rng.choice([32, 64]), rng.choice([16, 32, 48, 64, 80, 96, 128])
    width = rng.choice([4, 8, 16])
    offset, lines = hidden_layout(rng, rows, columns, width // size), []
    for _ in range(200):
        narrow = rng.choice([w for w in (4, 8, 16) if w <= width]) if lines else width
        (row, column), lanes = random_access(rng, target.warp_size, rows, columns, narrow // size)
        addresses = {lane: offset(*x) * size for lane, x in enumerate(lanes)}
        if len(lines) < accesses and cost(target.rules(False, narrow), addresses, narrow, False).ways == 1:
            lines.append(f"  read t[{row}, {column} +: {narrow // size}]\n")
    head = (
        f"target {target.name}\nkernel k {{\n  threads {target.warp_size}\n  shared t : {element}[{rows}, {columns}]\n"
    )
    return f"{head}{''.join(lines)}}}\nprove conflict_free(k)\nprove shared_bytes(k) == {rows * columns * size}\n"
