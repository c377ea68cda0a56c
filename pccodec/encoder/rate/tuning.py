"""The rate control's tuned constants. None is part of the format."""

# The sample on which settings are tried is some runs of neighbouring cells.
SAMPLE_BLOCKS = 10  # for each tile's worth of points
BLOCK_CELLS, BLOCK_POINTS = 320, 5000  # the most in a run; but it has at least half as many cells
BITS_A_CELL = 4  # roughly, to know at which cell size to sample
CROWDED = 1 / 32  # of the points in one cell, as next to a spinning LiDAR: then no sample can stand for the whole
DENSEST = 96  # points a cell in the sample; the networks tell no greater densities apart
SMALL_CLOUD = 1 << 17  # points: up to this many, trying things on the whole cloud is affordable
OBJECT_POINTS = 4096  # up to this many, grids are screened

# First guesses of bits, fitted on the training scans and objects: (log2 of the points in a node or cell, its bits).
# An octree node is dearest where its points are too few to show a surface, but still fill several children.
NODE_BITS = (0, 1, 2.3, 3.3, 5), (3.0, 4.4, 4.8, 3.9, 3.2)
# A cell's latents are dearest where it has few points, since they then encode each one's position, not a surface.
CELL_BITS = (0, 1.3, 2, 3), (7.8, 5.3, 3.2, 1.7)
BITS_A_QUALITY = 3  # that each quality level adds to a cell

# Choosing among settings
ISOLATED = 0.97  # with this many cells a distinct point, synthesis has nothing left to add
LONE = 0.85  # and from this many, the cells' centres may beat it
ERROR_SLOPE = 0.75  # squared error falls about as this power of the bits
NEAR = 0.15  # of the budget: an estimate that misses by less needs no second look
MISLED = 0.225  # and a real pass that misses by more shows that the sample misleads
SCAFFOLD_HOPE = 1.6  # times the budget, that voxels' scaffold may be estimated at: the learners often beat a sample
LEAST_LATTICE_BITS, MOST_LATTICE_BITS = 0.5, 16  # a cell, the most over its width in voxels: no lattice wins outside
PROMISING = 0.85  # a quality level with at most this share of the last one's error makes the next worth trying
SHIFTED_POINTS = 220_000  # that may be spent on trying shifted grids
UNLUCKY = 1.15  # a grid that must be resized will fall anew, so its trial's luck does not count
# A setting with no latents has no RDOQ to fill its budget with, so it falls further short and takes more passes.
# A sample flatters it too, by missing the rare places where latents matter most.
BARE_HANDICAP = {True: 1.04, False: 1.1}  # by whether the sample is the whole cloud
SPARSE_BARE_HANDICAP = 0.95  # under two points a cell, the real octree coder, which adapts, beats its estimate

# Meeting the budget
OVERSHOOT = 1.035  # shedding a few bits by RDOQ costs little, and falling short costs a second pass
BARE_FILL = 0.985  # with no latents to shed, aim just under
TIGHT_BPP, TIGHT_FILL = 3, 0.995  # from there a bit a point is worth 2 dB, so 1% of the bits is 0.06 dB and more
TIGHT_PASSES = 3
PASSES, SMALL_FILE = 8, 1000  # the most, once a file fits; twice as many for fewer bytes, which vary more
TOP_UP, TOP_UP_BYTES = 0.07, 12  # of the budget, and more: what a few latents can fill well after a bare scaffold
LOOSE_AIM, LOOSE_FILL = 0.94, (0.72, 1.1)  # where fields take what the geometry leaves, nearly any pass will do

# Shapes
SHAPE_BYTES = 80  # beyond this a shape seldom beats cells, and then barely
OBJECT_BYTES = 32  # up to this, batches try no cells beside a shape
SHAPE_OVERSHOOT = 1.07  # the best quality level is the one whose latents take about this share of the room
CLOSE_CONTEST = 1.2  # more quality levels are tried if the likeliest has at most this share of cells' expected error
CLEAR_LEAD = 0.7  # and cells are not tried if a shape has less than this share of it

# Screening the grids of a small cloud. Losses are natural logarithms of distortion.
SCREENED_POINTS = range(128, OBJECT_POINTS + 1)
SCREENED_GRIDS = 96  # for up to 2,048 points, and fewer for more
SCREENED_AIM = 0.94, 1.06  # of the budget, without latents and with them
SIDE_SPREAD = 0.14  # the range of their sides, as a share of the one that should meet the budget
LEVEL_HANDICAP = 0.07  # for each level up: forecasts flatter the finer ones, which few examples favour
LEVEL_ERROR = 0.07  # how far off the forecast of one quality level may be against that of another
# How many grids each round tries, and how far off the forecast of their bits may be. They end once enough have been
# tried, if one fills the budget.
TRIAL_ROUNDS, ENOUGH_TRIALS = ((1, 0.12), (2, 0.06), (2, 0.05), (3, 0.05)), 3
TRIMMABLE = (0.85, 0.97), (0.99, 1.18)  # the shares of the budget that can be made to fill it, without latents and with
TRIM_SLOPE, UNFIT = 0.9, 0.12
