import { testConformance } from "../support/conformance.ts";
import { GatewayStandIn } from "./managed-modal-stand-in.ts";
import { describeCloud } from "./support/setup.ts";

const standIn = new GatewayStandIn();

describeCloud("managed_modal", standIn, () => testConformance((options) => standIn.environment(options)));
