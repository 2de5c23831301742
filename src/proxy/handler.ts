import type { IncomingMessage, ServerResponse } from 'node:http'
import { endOfTurn } from '../base/clock.js'
import { Problem } from '../base/problem.js'
import type { Config } from '../config/load.js'
import type { Route } from '../config/routes.js'
import type { Gate } from '../keys/gate.js'
import type { Disposition } from '../keys/types.js'
import { covers, Router } from '../request/router.js'
import { splitTarget } from '../request/target.js'
import type { RequestView } from '../request/view.js'
import { BodyReader } from './body-reader.js'
import { preflightMethod } from './cors.js'
import { Intake, type IntakeContext } from './intake.js'
import type { Verifier } from './jwt.js'
import { flawIn, toOutgoing } from './outgoing.js'
import { PassThrough } from './pass-through.js'
import { Reply, type ReplyContext } from './reply.js'
import { bodyAtHand, bodyStream, LEFT } from './upload.js'

export interface Reporter {
  answered(reply: Reply, disposition: Disposition): void
  keylessWrite(route: Route): void
}

/** Sends each request through the gate or past it. */
export class Handler implements ReplyContext, IntakeContext {
  draining = false
  readonly cors: ReplyContext['cors']
  readonly budget: ReplyContext['budget']
  /** Event streams and WebSockets, which draining cannot wait for. */
  readonly endless = new WeakSet<ServerResponse>()
  readonly bodies = new BodyReader()
  private readonly router: Router

  constructor(
    config: Config,
    private readonly gate: Gate,
    private readonly reporter: Reporter,
    readonly verify: Verifier | undefined,
  ) {
    this.cors = config.cors
    this.budget = gate.context.budget
    this.router = new Router(config.routes)
  }

  answered(reply: Reply, disposition: Disposition): void {
    this.reporter.answered(reply, disposition)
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
    await endOfTurn()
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
      if (!operation?.identity && route.key.length > 0) this.reporter.keylessWrite(route)
      if (operation) return void this.gate.handle(operation, reply, () => intake.release())
      if (reply.gone) throw LEFT
      if (intake.bytes) reply.whenGone(() => intake.release())
      this.pass(reply, intake.bytes, upgrade)
    } catch (error) {
      intake.release()
      if (error instanceof Problem) {
        if (error.code === 'key-missing') this.reporter.keylessWrite(route)
        return reply.refuse(error)
      }
      if (error !== LEFT) this.gate.context.log.error({ err: error }, 'request failed before it was forwarded')
      reply.end('abandoned')
    }
  }

  private pass(reply: Reply, bytes: Buffer | undefined, upgrade: string | undefined): void {
    const { req, path } = reply
    const { upstream, observer } = this.gate.context
    const asked = req.method === 'OPTIONS' ? preflightMethod(this.cors, req.rawHeaders) : undefined
    const alsoAllow = asked ? this.router.match(asked, path).route.keyHeaders : undefined
    const request = toOutgoing(reply, bytes ?? bodyAtHand(req) ?? bodyStream(req))
    request.upgrade = upgrade
    new PassThrough(reply, observer, this.markEndless, alsoAllow).run(upstream, request)
  }

  private readonly markEndless = ({ res }: Reply): void => {
    this.endless.add(res)
  }
}
