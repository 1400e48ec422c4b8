import { GatewayStandIn } from "../../test/cloud/managed-modal-stand-in.ts";
import { cloudScenario } from "../cloud.ts";

export default cloudScenario("managed_modal", () => new GatewayStandIn());
