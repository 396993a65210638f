// A broadcast parcel: bytes on the driver, and a block on each executor that it reaches.
package ferrodml;

import java.io.Externalizable;
import java.io.IOException;
import java.io.ObjectInput;
import java.io.ObjectOutput;
import org.apache.spark.util.KnownSizeEstimation;

/** Unlike a block it is not closed when it leaves the cache, since Spark may still hand it to a task. */
public final class Sent implements Externalizable, KnownSizeEstimation {
    /** An executor's heap is too small to keep these too. */
    private byte[] bytes;
    private Block decoded;

    /** For {@link #readExternal}. */
    public Sent() {}

    Sent(byte[] bytes) {
        this.bytes = bytes;
    }

    synchronized Block block() {
        if (decoded == null) {
            decoded = Block.decode(bytes);
        }
        return decoded;
    }

    public synchronized long estimatedSize() {
        // Under a `local` master, the driver's own copy will be decoded.
        return bytes == null ? decoded.estimatedSize() : 2L * bytes.length;
    }

    public synchronized void writeExternal(ObjectOutput out) throws IOException {
        if (bytes == null) {
            decoded.writeExternal(out);
        } else {
            out.writeInt(bytes.length);
            out.write(bytes);
        }
    }

    public synchronized void readExternal(ObjectInput in) throws IOException {
        byte[] arrived = new byte[in.readInt()];
        in.readFully(arrived);
        decoded = Block.decode(arrived);
    }
}
