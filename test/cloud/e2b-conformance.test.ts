import { testConformance } from "../support/conformance.ts";
import { E2BStandIn } from "./e2b-stand-in.ts";
import { describeCloud } from "./support/setup.ts";

const standIn = new E2BStandIn();

describeCloud("e2b", standIn, () => testConformance((options) => standIn.environment(options)));
