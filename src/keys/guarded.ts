import type { Report } from '../telemetry/events.js'

/** For steps that have no caller to throw to. A bug in one is reported, and the next still runs. */
export function runGuarded(report: Report, ...steps: (() => unknown)[]): void {
  for (const step of steps) {
    try {
      step()
    } catch (error) {
      report({ type: 'bug', error })
    }
  }
}
