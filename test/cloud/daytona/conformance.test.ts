import { testConformance } from "../../support/conformance.ts";
import { describeCloud } from "../support/setup.ts";
import { DaytonaStandIn } from "./stand-in.ts";

const standIn = new DaytonaStandIn();

describeCloud("daytona", standIn, () => testConformance((options) => standIn.environment(options)));
