// Hadoop's file systems, for the driver and the executors. `files/system.rs` makes the requests.
package ferrodml;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IOUtils;

final class Hadoop {
    private final Configuration configuration;
    /** The file that was read last stays open, since an object store is asked twice for each opening. */
    private Path openPath;
    private FSDataInputStream open;

    Hadoop(Configuration configuration) {
        this.configuration = configuration;
    }

    /** A request, and any answer but that to `read`, is words with a zero byte after each. */
    byte[] serve(byte[] request) throws IOException {
        String[] words = new String(request, StandardCharsets.UTF_8).split("\0");
        String verb = words[0];
        Path path = new Path(words[1]);
        FileSystem system = path.getFileSystem(configuration);
        StringBuilder answer = new StringBuilder();
        if (verb.equals("read")) {
            return read(system, path, Long.parseLong(words[2]), Integer.parseInt(words[3]));
        } else if (verb.equals("status")) {
            try {
                describe(system.getFileStatus(path), answer);
            } catch (FileNotFoundException absent) {
                return new byte[0];
            }
        } else if (verb.equals("atomic")) {
            answer.append(putsWhole(system, path) + "\0");
        } else if (verb.equals("list")) {
            for (FileStatus status : system.listStatus(path)) {
                describe(status, answer);
            }
        } else if (verb.equals("put")) {
            system.copyFromLocalFile(false, true, new Path(new java.io.File(words[2]).toURI()), path);
        } else if (verb.equals("rename") && !system.rename(path, new Path(words[2]))) {
            throw new IOException("cannot rename " + path + " to " + words[2]);
        } else if (verb.equals("delete")) {
            system.delete(path, true);
        }
        return answer.toString().getBytes(StandardCharsets.UTF_8);
    }

    void close() {
        IOUtils.closeStream(open);
        open = null;
        openPath = null;
    }

    private byte[] read(FileSystem system, Path path, long start, int length) throws IOException {
        if (!path.equals(openPath)) {
            close();
            open = system.open(path);
            openPath = path;
        }
        byte[] bytes = new byte[length];
        open.readFully(start, bytes);
        return bytes;
    }

    /** Whether a file shows only once it is complete. Hadoop requires that of streams that can be aborted. */
    private static boolean putsWhole(FileSystem system, Path path) throws IOException {
        return system.hasPathCapability(path, "fs.capability.outputstream.abortable");
    }

    private static void describe(FileStatus status, StringBuilder answer) {
        answer.append(status.getPath().getName() + "\0" + status.isDirectory() + "\0");
        answer.append(status.getLen() + "\0" + status.getModificationTime() + "\0");
    }
}
