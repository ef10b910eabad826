"""The estimator's hand-set constants. Everything else is learnt by `train`, or belongs to one sense."""

# Where the body is. Rates are chances for each second, so that nothing depends on the rate of fixes.
UNSURVEYED = 0.2  # the chance of being somewhere unsurveyed, at the start or after being carried off
CARRIED_OFF_PER_S = 1e-3  # while moving: lifted, towed, or simply lost
NUDGED_PER_S, NUDGE_M = 0.05, 0.4  # a bump or a skid, and its spread
UNSEEN_RAD_PER_M = 0.4  # a move that dead reckoning missed turns the body, too
LEAVES_PER_S, RETURNS_PER_S = 2e-3, 5e-3  # to and from somewhere unsurveyed
PASSES_PER_S = 0.2  # through stairs or a lift, while at its entrance
STILL_ON_STAIRS = 0.5  # the chance of that, when steps lead out of their entrance
RIDES, SHORTEST_RIDE_S = 0.9, 3.0  # the chance that a long stop in a lift ends on another floor
HINTED = 0.5  # the chance that a hint is right, against all that was believed before
THROUGH_WALL = 0.01  # not zero: plans age, and a body that did get through must be found again
STRAYS = 2.0  # the prior of trodden paths counts once for each stretch this many times the usual straying

# What a reading is worth.
OUTLIER = 0.02  # the likelihood of a reading that fits nowhere, against "somewhere unsurveyed"
TRAVEL_PER_RAD_M = 0.1  # a turn on the spot shows a sensor something new, too
POOL_MEMORY_S = 120.0  # a stop's readings fade over this time
NOVELTY_MEMORY_S = 1.0  # for the status; the filter takes each reading's own

# Standing, or carried without odometry or steps.
TRIP_M, MOVING_SHARE = 10.0, 0.3  # a usual trip, and the share of its time that a body spends on trips
LIFTED_PER_S, PUT_DOWN_PER_S = 1e-3, 0.07  # if its wheels or feet report standing
FALSE_CHANGE = 0.01  # how often a standing sense sees a change, against a moving one
SURE_TO_STAND = 0.1  # the probability of being carried, below which readings are pooled
FOLLOWS_S = 6.0  # readings that are rarer than this cannot follow a trip
# Passers-by disturb one sense. That is likelier than being lifted, and lasts longer.
DISTURBED_PER_S, CALMED_PER_S = 0.01, 0.05
MOVED_IF_LASTING = 0.2  # the chance that a change at a stop was a move, if it never passes

# Dead reckoning. Each bias is a standard deviation: of the scale, of the course in rad, of drift in rad/m.
WHEEL_BIASES, STEP_BIASES = (0.02, 0.0, 0.005), (0.13, 0.1, 0.005)
STEP_NOISES = (0.15, 0.04, 0.06)  # after 1 m: m; and rad after 1 m and after 1 rad
BIAS_MEMORY_M = 40.0
SLIPS_ONE_IN, SLIP_FACTOR = 20, 4.0  # wheels and feet slip now and then, by far more than their usual error
GYROSCOPE_SHARE = 0.8  # of a turn, if it has agreed with the wheels

# A carried body. Each is a standard deviation after one second.
TURN_RAD, TURN_WITH_GYROSCOPE_RAD = 0.6, 0.04

# Particles. These trade CPU for sampling error, and are no part of the model.
FEWEST_SEARCHING, MOST_SEARCHING = 3000, 40_000
NEWCOMER_SHARE = 0.1
RIVAL_SHARE = 0.15  # kept for whatever lies outside the strongest hypothesis, however faint
KEPT_SHARE = 0.9  # of their number, at a resampling: a cloud looks small before its headings are sorted out
COASTED_RADII, LONGEST_COASTED_M = 0.25, 1.0  # the travel for which particles may wait for a measurement
NEGLIGIBLE = 1e-4  # newcomers that would weigh less than this against the track are not drawn

# Smoothing. Ancestors are few, so their spread claims too much: a tracked fix keeps a share of its radius.
SMOOTHING_S, SMOOTHED_RADIUS_SHARE = 20.0, 0.8  # the first is the mean lag of the readings that revise a fix

# What a fix may claim.
BELIEVED = 0.8  # the probability of its floor, or its place, and that the readings come from the survey
SETTLE_S = 1.0  # for which that must have held without a jump
MAX_RADIUS_SHARE, LEAST_MAX_RADIUS_M = 0.2, 0.5  # of the site's diagonal: a larger radius says little
LOST = 0.99  # the probability of being somewhere unsurveyed
