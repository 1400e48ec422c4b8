import { testCloudBehaviours } from "../support/behaviours.ts";
import { describeCloud } from "../support/setup.ts";
import { ModalStandIn } from "./stand-in.ts";

// These know of one deadline, which on Modal is the fixed one. modal.test.ts has the idle limit and the defaults.
const standIn = new ModalStandIn();
standIn.options.maxLifetimeMs = 600_000;

describeCloud("modal", standIn, () => testCloudBehaviours(standIn, { stopping: true, renewal: true }));
