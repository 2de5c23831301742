import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Budget } from '../base/budget.js'
import type { Clock } from '../base/clock.js'
import { Problem } from '../base/problem.js'
import type { Config, Route } from '../config/types.js'
import type { Upstream } from '../http/exchange.js'
import type { Gate } from '../keys/gate.js'
import { covers, Router } from '../request/router.js'
import { splitTarget } from '../request/target.js'
import type { RequestView } from '../request/view.js'
import type { Disposition, Report } from '../telemetry/events.js'
import { BodyReader } from './body-reader.js'
import { preflightMethod } from './cors.js'
import { Intake, type IntakeContext } from './intake.js'
import type { Verifier } from './jwt.js'
import { flawIn, toOutgoing } from './outgoing.js'
import { PassThrough } from './pass-through.js'
import { Reply, type ReplyContext } from './reply.js'
import { bodyAtHand, bodyStream, LEFT } from './upload.js'

interface Parts {
  routes: Route[]
  cors: Config['cors']
  gate: Gate
  upstream: Upstream
  budget: Budget
  verify: Verifier | undefined
  clock: Clock
  report: Report
}

/** Sends each request through the gate or past it. */
export class Handler implements ReplyContext, IntakeContext {
  draining = false
  readonly cors: ReplyContext['cors']
  readonly budget: Budget
  readonly verify: Verifier | undefined
  /** Event streams and WebSockets, which draining cannot wait for. */
  readonly endless = new WeakSet<ServerResponse>()
  readonly bodies = new BodyReader()
  private readonly router: Router

  constructor(private readonly parts: Parts) {
    this.cors = parts.cors
    this.budget = parts.budget
    this.verify = parts.verify
    this.router = new Router(parts.routes)
  }

  answered({ route, req, path, status, id, start }: Reply, outcome: Disposition): void {
    const ms = this.parts.clock.monotonic() - start
    this.parts.report({ type: 'answered', route, method: req.method as string, path, status, outcome, id, ms })
  }

  async handle(req: IncomingMessage, res: ServerResponse, upgrade?: string): Promise<void> {
    const method = req.method as string
    const target = req.url as string
    const { path, query } = splitTarget(target)
    const { route, segments } = this.router.match(method, path)
    const reply = new Reply(req, res, route, path, this)
    const signIn = reply.signIn?.credential
    const flaw = flawIn(req)
    if (flaw) return reply.refuse(flaw)
    // By then Node has also parsed a body that came with the head.
    await this.parts.clock.endOfTurn()
    if (!covers(route, method)) return reply.gone ? reply.end('abandoned') : this.pass(reply, undefined, upgrade)

    const headers = req.rawHeaders
    const view: RequestView = {
      method,
      target,
      path,
      query,
      headers,
      route,
      segments,
      body: undefined,
      claims: undefined,
      signIn,
    }
    const intake = new Intake(view, reply, this)
    try {
      const operation = await intake.operation()
      if (!operation?.identity && route.key.length > 0) this.parts.report({ type: 'keyless-write', route })
      if (operation) return void this.parts.gate.handle(operation, reply, () => intake.release())
      if (reply.gone) throw LEFT
      if (intake.bytes) reply.whenGone(() => intake.release())
      this.pass(reply, intake.bytes, upgrade)
    } catch (error) {
      intake.release()
      if (error instanceof Problem) {
        if (error.code === 'key-missing') this.parts.report({ type: 'keyless-write', route })
        return reply.refuse(error)
      }
      if (error !== LEFT) this.parts.report({ type: 'bug', error, id: reply.id })
      reply.end('abandoned')
    }
  }

  private pass(reply: Reply, bytes: Buffer | undefined, upgrade: string | undefined): void {
    const { req, path } = reply
    const { upstream, report } = this.parts
    const asked = req.method === 'OPTIONS' ? preflightMethod(this.cors, req.rawHeaders) : undefined
    const alsoAllow = asked ? this.router.match(asked, path).route.keyHeaders : undefined
    const request = toOutgoing(reply, bytes ?? bodyAtHand(req) ?? bodyStream(req))
    request.upgrade = upgrade
    new PassThrough(reply, report, this.markEndless, alsoAllow).run(upstream, request)
  }

  private readonly markEndless = ({ res }: Reply): void => {
    this.endless.add(res)
  }
}
