import { DaytonaStandIn } from "../../test/cloud/daytona/stand-in.ts";
import { cloudScenario } from "../cloud.ts";

export default cloudScenario("daytona", () => new DaytonaStandIn());
