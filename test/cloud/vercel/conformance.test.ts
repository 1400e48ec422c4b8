import { testConformance } from "../../support/conformance.ts";
import { describeCloud } from "../support/setup.ts";
import { VercelStandIn } from "./stand-in.ts";

const standIn = new VercelStandIn();

describeCloud("vercel_sandbox", standIn, () => testConformance((options) => standIn.environment(options)));
