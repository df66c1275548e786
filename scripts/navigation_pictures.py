"""Write figures/drive.gif and navigation.npz, from the shipped policy in a `clutter` trial."""

import numpy as np

import futreg_keras as fk
from futreg_keras.navigator.pictures import HEIGHT, overlay, save_animation
from futreg_keras.robot.agent import as_py_policy, drive
from futreg_keras.robot.simulator_environment import SimulatorEnvironment
from futreg_keras.sim.protocols import draw_trial

TARGET, SHOWN = "plant", 6

policy = fk.load_policy()
simulator = SimulatorEnvironment(policy, draw_trial("clutter", TARGET, index=0, seed=0))
drive(simulator, as_py_policy(policy))
save_animation(fk.runtime.published() / "drive.gif", policy, simulator.frames, TARGET)

policy.reset()
pictures, titles = [], []
for step, frame in enumerate(simulator.frames, 1):
    pictures.append(np.asarray(overlay(policy, frame, policy.decide(frame, TARGET)))[:HEIGHT])
    titles.append(f"Step {step}\n{policy.status}")
    if policy.status == "arrived":
        break
steps = np.linspace(0, len(pictures) - 1, SHOWN).round().astype(int)
frames, maps = np.split(np.array(pictures)[steps], [-HEIGHT], axis=2)
np.savez_compressed(
    fk.runtime.published() / "navigation.npz",
    frames=frames,
    maps=maps,
    titles=np.array(titles)[steps],
)
