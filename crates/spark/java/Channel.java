// The connection to ferrodml: a socket pair that stands in for standard input. `cluster/jvm.rs` has the other end.
package ferrodml;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.concurrent.ArrayBlockingQueue;
import org.apache.spark.SparkContext;

/** Its thread always reads, so that the JVM ends as soon as ferrodml does, however that ends. */
final class Channel extends Thread {
    private static final long LONGEST_SHUTDOWN_MILLIS = 20000L;
    private static final int CANCEL = 5;

    final DataOutputStream out = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.in)));
    volatile SparkContext context;
    /** Whether ferrodml waits for a job, or for the start. */
    volatile boolean needsExecutors = true;
    /** Why the application is being stopped, which the job that fails of it does not know. */
    volatile String complaint;
    private final ArrayBlockingQueue messages = new ArrayBlockingQueue(4);

    DataInputStream receive() throws InterruptedException {
        return new DataInputStream(new ByteArrayInputStream((byte[]) messages.take()));
    }

    public void run() {
        DataInputStream in = new DataInputStream(new BufferedInputStream(new FileInputStream(FileDescriptor.in)));
        try {
            while (true) {
                byte[] message = bytes(in);
                ByteBuffer fields = ByteBuffer.wrap(message);
                if (fields.getInt() == CANCEL) {
                    context.cancelJobGroup(Long.toString(fields.getLong()));
                } else {
                    messages.put(message);
                }
            }
        } catch (java.io.EOFException closed) {
            exit();
        } catch (Throwable cause) {
            cause.printStackTrace();
            exit();
        }
    }

    static byte[] bytes(DataInputStream in) throws IOException {
        byte[] bytes = new byte[in.readInt()];
        in.readFully(bytes);
        return bytes;
    }

    /** Spark is stopped before its shutdown hooks run, under which a local cluster would start new executors. */
    synchronized void exit() {
        new Thread() {
            public void run() {
                java.util.concurrent.locks.LockSupport.parkNanos(LONGEST_SHUTDOWN_MILLIS * 1000000L);
                Runtime.getRuntime().halt(1);
            }
        }.start();
        try {
            if (context != null) {
                context.stop();
            }
        } finally {
            System.exit(0);
        }
    }
}
