"""Write figures/drive.gif: the shipped policy's first `clutter` trial of the plant."""

import futreg_keras as fk
from futreg_keras.report.replay import save_animation
from futreg_keras.robot.agent import as_py_policy, drive
from futreg_keras.robot.simulator_environment import SimulatorEnvironment
from futreg_keras.sim.protocols import draw_trial

policy = fk.load_policy()
simulator = SimulatorEnvironment(policy, draw_trial("clutter", "plant", index=0, seed=0))
drive(simulator, as_py_policy(policy))
save_animation(fk.runtime.published() / "drive.gif", policy, simulator.frames, "plant")
