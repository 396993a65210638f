// A broadcast parcel, which each executor decodes once.
package ferrodml;

import java.io.Serializable;
import org.apache.spark.util.KnownSizeEstimation;

final class Sent implements Serializable, KnownSizeEstimation {
    private final byte[] bytes;
    private transient Block decoded;

    Sent(byte[] bytes) {
        this.bytes = bytes;
    }

    synchronized Block block() {
        if (decoded == null) {
            decoded = Block.decode(bytes);
        }
        return decoded;
    }

    public long estimatedSize() {
        return 2L * bytes.length;
    }
}
