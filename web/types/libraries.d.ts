// What the console uses of the two libraries that the server serves beside it.

declare module "*/novnc/core/rfb.js" {
  export default class RFB extends EventTarget {
    constructor(target: HTMLElement, socket: WebSocket);
    background: string;
    clipViewport: boolean;
    dragViewport: boolean;
    qualityLevel: number;
    scaleViewport: boolean;
    showDotCursor: boolean;
    viewOnly: boolean;
    disconnect(): void;
    focus(): void;
    sendKey(keysym: number, code: string | null, down?: boolean): void;
  }
}

declare module "*/novnc/core/input/keysymdef.js" {
  const keysyms: { lookup(codePoint: number): number };
  export default keysyms;
}

declare module "*/xterm/xterm.js" {
  export default class Terminal {
    constructor(options: object);
    cols: number;
    rows: number;
    attachCustomKeyEventHandler(handler: (event: KeyboardEvent) => boolean): void;
    dispose(): void;
    focus(): void;
    on(event: "data", listener: (text: string) => void): void;
    onData?(listener: (text: string) => void): void;
    open(parent: HTMLElement): void;
    resize(columns: number, rows: number): void;
    write(text: string, done?: () => void): void;
  }
}
