import type { Route } from '../config/types.js'
import { pathReadings } from './target.js'

export interface Match {
  route: Route
  /** The decoded segments that matched. */
  segments: string[]
}

interface Branch {
  literals: Map<string, Branch>
  parameter?: Branch
  /** Positions of the routes whose pattern ends here. */
  ends: number[]
}

const WRITES = new Set(['POST', 'PUT', 'PATCH', 'DELETE'])

/** Whether a route may protect this method: writes, and any method that its `match` names. */
export function covers(route: Route, method: string): boolean {
  return WRITES.has(method) || route.pattern?.method === method
}

/** Finds the first route that matches, in time that does not grow with the number of routes. */
export class Router {
  private readonly root: Branch = newBranch()

  /** The last route has no pattern and takes what is left. */
  constructor(private readonly routes: Route[]) {
    routes.forEach(({ pattern }, position) => {
      pattern?.segments.reduce(grow, this.root).ends.push(position)
    })
  }

  /** Where servers could read a path in several ways, the reading that gets the most protection counts. */
  match(method: string, path: string): Match {
    if (this.routes.length === 1) return { route: this.routes[0] as Route, segments: [] }
    let best: Match | undefined
    for (const segments of pathReadings(path)) {
      const route = this.routes[this.search(this.root, method, segments, 0)] as Route
      if (!best || strictness(route) > strictness(best.route)) best = { route, segments }
    }
    return best as Match
  }

  private search(branch: Branch, method: string, segments: string[], depth: number): number {
    const segment = segments[depth]?.toLowerCase()
    let first = this.routes.length - 1
    for (const position of branch.ends) {
      const { method: wanted = method, rest } = (this.routes[position] as Route).pattern ?? {}
      if (wanted === method && (rest === undefined ? segment === undefined : (segment ?? '').startsWith(rest))) {
        first = position
        break
      }
    }
    if (segment === undefined) return first
    const literal = branch.literals.get(segment)
    if (literal) first = Math.min(first, this.search(literal, method, segments, depth + 1))
    if (branch.parameter) first = Math.min(first, this.search(branch.parameter, method, segments, depth + 1))
    return first
  }
}

function newBranch(): Branch {
  return { literals: new Map(), parameter: undefined, ends: [] }
}

function grow(branch: Branch, segment: string): Branch {
  if (segment.startsWith(':')) {
    branch.parameter ??= newBranch()
    return branch.parameter
  }
  const next = branch.literals.get(segment) ?? newBranch()
  branch.literals.set(segment, next)
  return next
}

function strictness({ lock, requireKey, key, pattern }: Route): number {
  const specific = pattern ? (pattern.rest === undefined ? 2 : 1) : 0
  return (lock.length > 0 ? 16 : 0) + (requireKey ? 8 : 0) + (key.length > 0 ? 4 : 0) + specific
}
